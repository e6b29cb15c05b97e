"""Robust least squares with Gaussian priors, which also says how well it knows its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Values = dict[str, np.ndarray]
Misses = dict[str, np.ndarray]  # [N, 2] for each kind of observation, in metres

# A detector makes much the same error in similar images, so more images than this add nothing.
_INDEPENDENT = 20
_LEAST_NOISE_M = 2e-4
_OUTLIER = 2.5  # times the noise, where an observation's weight has halved
_MEDIAN_OF_RAYLEIGH = 1.177
_MOST_STEPS, _CONVERGED = 30, 1e-2
_NUDGE, _LONGEST_STEP = 1e-4, 0.5  # in the priors' standard deviations


@dataclass(frozen=True)
class Fit:
    values: Values
    misses_m: Misses
    alternatives: list[Values]  # one standard error away, along each axis of the uncertainty

    def misfit_m(self, kind: str) -> float:
        return float(np.median(np.linalg.norm(self.misses_m[kind], axis=1)))

    def error(
        self, quantity: Callable[[Values], ArrayLike] | str, part: slice = slice(None)
    ) -> float:
        """The standard error of one value, or of a function of all. A vector's is a length."""
        of = (lambda values: values[quantity][part]) if isinstance(quantity, str) else quantity
        changes = [np.subtract(of(other), of(self.values)) for other in self.alternatives]
        return float(np.sqrt(np.square(changes).sum()))


def fit(misses: Callable[[Values], Misses], spreads: Mapping[str, ArrayLike]) -> Fit:
    """Each value has a prior of zero, with the standard deviations in `spreads`, which may be 0.

    This is Gauss-Newton with Cauchy weights, and it learns the noise of each kind of observation.
    """
    sizes = [np.size(spread) for spread in spreads.values()]
    basis = np.diag(np.hstack(list(spreads.values())))
    basis = basis[basis.any(axis=1)]

    def values(x: np.ndarray) -> Values:
        return dict(zip(spreads, np.split(x @ basis, np.cumsum(sizes)[:-1]), strict=True))

    def flat(found: Misses) -> np.ndarray:
        return np.concatenate(list(found.values())).ravel()

    x = np.zeros(len(basis))
    for _ in range(_MOST_STEPS):
        found = misses(values(x))
        nudged = np.array([flat(misses(values(x + step))) for step in _NUDGE * np.eye(len(x))])
        jacobian = (nudged - flat(found)) / _NUDGE
        weighted = jacobian * np.concatenate([*map(_weights, found.values())]).repeat(2)
        precision = weighted @ jacobian.T + np.eye(len(x))
        step = -np.linalg.solve(precision, weighted @ flat(found) + x)
        x = x + step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
        if step @ precision @ step < _CONVERGED:
            break
    axes = np.linalg.inv(np.linalg.cholesky(precision))
    return Fit(values(x), misses(values(x)), [values(x + axis) for axis in axes])


def _weights(misses_m: np.ndarray) -> np.ndarray:
    lengths_m = np.linalg.norm(misses_m, axis=1)
    noise_m = max(float(np.median(lengths_m)) / _MEDIAN_OF_RAYLEIGH, _LEAST_NOISE_M)
    share = min(1.0, _INDEPENDENT / len(lengths_m))
    return share / (noise_m**2 + np.square(lengths_m / _OUTLIER))
