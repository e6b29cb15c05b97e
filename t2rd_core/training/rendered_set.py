"""Labelled images that other processes go on rendering while a network learns from them."""

from __future__ import annotations

import math
import multiprocessing
import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from t2rd_core.cores import usable_cores

_POSES_PER_JOB = 250

# From a seed and a count to named groups of columns, such as each camera's images and labels.
# It must be picklable, and may leave groups out.
Draw = Callable[[int, int], Mapping[str, Sequence[np.ndarray]]]


class RenderedSet:
    """It grows until it has `most` poses, or `seconds` have passed. Close it when done."""

    def __init__(self, draw: Draw, most: int, seconds: float, device: torch.device) -> None:
        cores, count = usable_cores(), min(most, _POSES_PER_JOB)
        processes = max(1, cores // 2 if device.type == "cpu" else cores - 1)
        torch.set_num_threads(max(1, cores - processes))
        jobs = [(draw, seed, count) for seed in range(math.ceil(most / count))]
        self._capacity, self._device, self._jobs_left = len(jobs) * count, device, len(jobs)
        self._deadline_s = time.monotonic() + seconds
        self._columns: dict[str, list[Tensor]] = {}
        self.counts: dict[str, int] = {}
        # Spawned, because a GL display does not survive a fork.
        self._pool = multiprocessing.get_context("spawn").Pool(processes)
        self._results = self._pool.imap_unordered(_call, jobs)

    def wait_for(self, groups: Collection[str]) -> None:
        """Until each has images, and at least one does, or until no more will come."""
        while self._jobs_left and not (self.counts and self.counts.keys() >= set(groups)):
            self._add(self._results.next())

    def sample(self, group: str, count: int) -> list[Tensor]:
        """Random rows of each of its columns."""
        self._take_in()
        chosen = torch.randint(self.counts[group], (count,), device=self._device)
        return [column[chosen] for column in self._columns[group]]

    def close(self) -> None:
        self._jobs_left = 0
        self._pool.terminate()

    def _take_in(self) -> None:
        try:
            while self._jobs_left:
                self._add(self._results.next(timeout=0))
        except multiprocessing.TimeoutError:
            if time.monotonic() > self._deadline_s:
                self.close()

    def _add(self, drawn: Mapping[str, Sequence[np.ndarray]]) -> None:
        self._jobs_left -= 1
        for group, arrays in drawn.items():
            parts, start = list(map(torch.from_numpy, arrays)), self.counts.get(group, 0)
            if not start:
                self._columns[group] = [
                    part.new_empty((self._capacity, *part.shape[1:]), device=self._device)
                    for part in parts
                ]
            self.counts[group] = end = start + len(parts[0])
            for column, part in zip(self._columns[group], parts, strict=True):
                column[start:end] = part


def _call(job: tuple[Draw, int, int]) -> Mapping[str, Sequence[np.ndarray]]:
    return job[0](*job[1:])
