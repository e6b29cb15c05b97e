"""The papers' images of a representation, for one run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from torch import Tensor

from t2rd_core.learning.data.augment import Augmenter
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.policy_network import PolicyNetwork
from t2rd_core.settings.schema import Settings
from t2rd_core.studies import probes
from t2rd_core.training.export import load_policy_network

STATES = 10
_EXAMPLES = 8
_DECODER_IMAGES_PER_STEP = 2

Drawing = tuple[str, Figure, dict[str, Any]]  # a name, the image, and the figures in it


class Analysis:
    """`env` is in the run's training look, and has `redraw`. `look` gives the new backgrounds."""

    def __init__(
        self,
        settings: Settings,
        saved: dict[str, Any],
        env: gymnasium.Env,
        look: str,
        backgrounds: int,
        decoder_steps: int,
    ) -> None:
        self._settings, self._env, self._look = settings, env, look
        self._backgrounds, self._decoder_steps = backgrounds, decoder_steps
        # States come from the start of episodes, before the task is solved and all look alike.
        self._steps_apart = 2 if settings.in_cell else 4
        history = saved.get("history", {}) | {saved["steps"]: saved["policy"]}
        sizes = Sizes(**saved["sizes"])
        networks = {step: load_policy_network(w, settings, sizes) for step, w in history.items()}
        self._networks = {k: one for k, one in networks.items() if isinstance(one, PolicyNetwork)}
        self._network = self._networks[saved["steps"]]

    def drawings(self) -> Iterator[Drawing]:
        torch.manual_seed(0)
        yield "states", *self._states()
        yield "spread", *self._spread()
        yield "reconstruction", *self._reconstruction()
        yield "attention", *self._attention()

    def _states(self) -> tuple[Figure, dict[str, Any]]:
        mu = probes.encode(self._network, self._grid.flatten(0, 1)).mu
        states = np.arange(STATES).repeat(self._backgrounds)
        silhouette = float(silhouette_score(mu.numpy(), states))
        figure = Figure(figsize=(5.5, 5.5), layout="constrained")
        panel = figure.subplots()
        x, y = _tsne(mu).T
        panel.scatter(x, y, c=states, cmap="tab10", s=14)
        panel.set(xticks=[], yticks=[], xlabel=f"one colour a state; silhouette {silhouette:.2f}")
        title = f"{STATES} states × {self._backgrounds} backgrounds of {self._named(self._look)}"
        panel.set_title(f"t-SNE of μ for {self._settings.method}\n{title}", fontsize=11)
        return figure, {"silhouette": silhouette}

    def _spread(self) -> tuple[Figure, dict[str, Any]]:
        windows = self._windows(self._redrawn(0, [self._look] * 2 * self._backgrounds))
        figure = Figure(figsize=(2.3 * len(self._networks) + 3.8, 2.9), layout="constrained")
        *panels, curve = figure.subplots(
            1, len(self._networks) + 1, width_ratios=[1] * len(self._networks) + [1.5]
        )
        spreads: dict[str, list[float]] = {}
        for panel, (step, network) in zip(panels, self._networks.items(), strict=True):
            code = probes.encode(network, windows)
            parts = {name: part for name, part in code._asdict().items() if part.numel()}
            places = np.split(_tsne(torch.cat(list(parts.values()))), len(parts))
            for (name, part), points in zip(parts.items(), places, strict=True):
                panel.scatter(*points.T, s=8)
                spreads.setdefault(f"{name} over backgrounds", []).append(probes.spread(part))
            over_states = probes.spread(probes.encode(network, self._grid[:, 0]).mu)
            spreads.setdefault("mu over states", []).append(over_states)
            panel.set(xticks=[], yticks=[], xlabel=f"step {step:,}")
        for name, values in spreads.items():
            style = {"color": "0.4", "linestyle": "--"} if name == "mu over states" else {}
            label = name.replace("mu", "μ").replace("epsilon", "ε")
            curve.plot(list(self._networks), values, marker=".", label=label, **style)  # type: ignore[arg-type]
        curve.set(xlabel="step", ylabel="standard deviation", ylim=0)
        curve.legend(fontsize=8)
        figure.suptitle(
            f"One state on {len(windows)} backgrounds of {self._named(self._look)}: t-SNE, "
            "which keeps no scale, and the spread itself"
        )
        return figure, {"steps": list(self._networks), **spreads}

    def _reconstruction(self) -> tuple[Figure, dict[str, Any]]:
        observations: list[Any] = []
        while len(observations) < _DECODER_IMAGES_PER_STEP * self._decoder_steps:
            seed = 1000 + len(observations)
            observations += probes.roll_out(
                self._network, self._env, seed, STATES * self._steps_apart
            )
        decoder = probes.fit_decoder(
            self._network, self._windows(observations), self._decoder_steps
        )
        clean = self._windows([self._reach_state(state) for state in range(_EXAMPLES)])
        augmenter = Augmenter(self._settings, torch.device("cpu"))
        rng = np.random.default_rng(0)
        augmented = torch.cat([augmenter.draw(1, rng)(window) for window in clean.split(1)])
        epsilon = probes.encode(self._network, clean).epsilon
        content = probes.encode(self._network, augmented).mu
        rebuilt = 255 * decoder(torch.cat([content, epsilon], dim=1))
        rows = {"clean": clean, "augmented": augmented}
        if epsilon.numel():
            # The clean ε may hold the pose too. This row shows which part the decoder believes.
            swapped = 255 * decoder(torch.cat([content, epsilon.roll(-1, dims=0)], dim=1))
            rows |= {"μ′ with\nclean ε": rebuilt, "μ′ with the next\ncolumn's ε": swapped}
        else:
            rows["from μ′"] = rebuilt
        figure, _ = _sheet(rows, "Decoded by a network fitted afterwards to the frozen codes")
        return figure, {"error_levels": (rebuilt - clean[:, -3:]).abs().mean().item()}

    def _attention(self) -> tuple[Figure, dict[str, Any]]:
        looks = list(dict.fromkeys((self._settings.look, *self._settings.test_looks, self._look)))
        images, positions = probes.inputs_of(self._redrawn(1, looks))
        windows = self._network.window(images)
        rows = dict.fromkeys(("image", "last\nconvolution", "pixels"), windows)
        figure, panels = _sheet(rows, "What the action depends on")
        for row, heats in enumerate(probes.attention(self._network, windows, positions), start=1):
            for panel, heat in zip(panels[row], heats, strict=True):
                panel.imshow(heat.numpy(), cmap="inferno", alpha=0.75, vmin=0)
        for panel, look in zip(panels[0], looks, strict=True):
            panel.set_title(self._named(look).replace(" (", "\n("), fontsize=9)
        return figure, {"looks": looks}

    @cached_property
    def _grid(self) -> Tensor:
        """[states, backgrounds, C, H, W]."""
        looks = [self._look] * self._backgrounds
        return torch.stack([self._windows(self._redrawn(state, looks)) for state in range(STATES)])

    def _reach_state(self, state: int) -> Any:
        steps = (1 + state) * self._steps_apart
        return probes.roll_out(self._network, self._env, state, steps)[-1]

    def _redrawn(self, state: int, looks: list[str]) -> list[Any]:
        self._reach_state(state)
        redraw = self._env.get_wrapper_attr("redraw")
        observations = [redraw(look, seed) for seed, look in enumerate(looks)]
        redraw(self._settings.look, 0)
        return observations

    def _windows(self, observations: list[Any]) -> Tensor:
        return self._network.window(probes.inputs_of(observations)[0])

    def _named(self, look: str) -> str:
        return f"{look} (stand-in)" if self._settings.uses_stand_in(look) else look


def _tsne(codes: Tensor) -> np.ndarray:
    perplexity = min(30, (len(codes) - 1) / 3)
    return TSNE(perplexity=perplexity, init="random", random_state=0).fit_transform(codes.numpy())


def _sheet(rows: dict[str, Tensor], title: str) -> tuple[Figure, np.ndarray]:
    """The newest frame of each stack."""
    across = len(next(iter(rows.values())))
    size = (max(5.0, 1.4 * across + 0.6), 1.4 * len(rows) + 0.7)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(rows), across, squeeze=False)
    for row, (name, stacks) in zip(panels, rows.items(), strict=True):
        row[0].set_ylabel(name, fontsize=9)
        for panel, stack in zip(row, stacks, strict=True):
            panel.imshow(stack[-3:].permute(1, 2, 0).clamp(0, 255).byte().numpy())
            panel.set(xticks=[], yticks=[])
    figure.suptitle(title)
    return figure, panels
