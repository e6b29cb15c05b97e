"""The replay buffer: each image once, as uint8, on the learner's device."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from t2rd_core.errors import InputError
from t2rd_core.learning.data.workers import Step
from t2rd_core.runtime.spec import IMAGE

_MAX_DRAWS = 1000

Later = int | np.ndarray  # steps after a start: the same for all, or each one's own


def _is_stack(name: str) -> bool:
    """Whether the column is a camera's stack of frames. A free pose's image stands alone."""
    return name.endswith(IMAGE) and not name.startswith("pose_")


def _stored_parts(step: Step, columns: Collection[str]) -> Step:
    """Of a stack only the newest image is kept; the others are in the rows before."""
    return {name: step[name][..., -3:] if _is_stack(name) else step[name] for name in columns}


def replay_bytes(example: Step, columns: Collection[str], capacity: int) -> int:
    return capacity * sum(values[0].nbytes for values in _stored_parts(example, columns).values())


class ReplayBuffer:
    """A ring of rows, each with one observation per environment and the action taken on it.

    What decides which rows can be drawn stays on the host, so drawing never waits for a GPU.
    """

    def __init__(
        self, example: Step, columns: Collection[str], capacity: int, device: torch.device
    ) -> None:
        self._envs = len(example["image"])
        self._frames = example["image"].shape[-1] // 3
        self._rows = capacity // self._envs
        self._device = device
        self._added = 0
        slots = self._rows * self._envs
        self._episode_step = np.zeros(slots, np.int64)
        self._columns = {
            name: torch.as_tensor(values).new_empty((slots, *values.shape[1:]), device=device)
            for name, values in _stored_parts(example, sorted(columns)).items()
        }

    @property
    def columns(self) -> set[str]:
        return set(self._columns)

    @property
    def added_steps(self) -> int:
        return self._added * self._envs

    def add(self, step: Step) -> None:
        slots, before = self._row_slots(self._added), self._row_slots(self._added - 1)
        begins = step["first"] | (self._added == 0)
        self._episode_step[slots] = np.where(begins, 0, self._episode_step[before] + 1)
        for name, values in _stored_parts(step, self._columns).items():
            self._columns[name][slots].copy_(torch.as_tensor(values), non_blocking=True)
        self._added += 1

    def sample(
        self,
        size: int,
        rng: np.random.Generator,
        newest_share: float = 1.0,
        steps: int = 1,
        cut: bool = False,
    ) -> Batch:
        """Uniform over segments of `steps` transitions that stay within one episode.

        They come from the newest share of all that was ever added. With `cut`, any transition
        starts one, and it is cut short at the episode's end, so the last actions are learned too.
        """
        least = 1 if cut else steps
        wanted_rows = max(round(self._added * newest_share), 2 * steps + 1)
        rows = min(wanted_rows, self._added, self._rows - self._frames)
        low, high = (self._added - rows) * self._envs, (self._added - steps) * self._envs
        starts, unfit = np.zeros(size, np.int64), np.ones(size, bool)
        for _ in range(_MAX_DRAWS if low < high else 0):
            starts[unfit] = rng.integers(low, high, unfit.sum())
            unfit = self._episode_step[self._wrap(starts + least * self._envs)] < least
            if not unfit.any():
                lengths = self._lengths(starts, steps) if least < steps else None
                return Batch(self, starts, rng, steps, lengths=lengths)
        raise InputError(
            f"the replay holds no {steps} steps in a row of one episode; lower return_steps or "
            "trp_horizon, or raise warmup_steps"
        )

    def read(self, name: str, starts: np.ndarray, later: Later) -> Tensor:
        """A column at `later` steps after each start. Images come as whole stacks."""
        places = starts + later * self._envs
        if not _is_stack(name) or self._frames == 1:
            return self._take(name, places)
        # An episode's first image stands in for those before it, as in `FrameStack`.
        reach = self._episode_step[self._wrap(places)]
        backs = (np.minimum(back, reach) for back in reversed(range(self._frames)))
        frames = [self._take(name, places - back * self._envs) for back in backs]
        # Colour by colour is three times faster than `cat`, which moves three bytes at a time.
        return torch.stack([colour for frame in frames for colour in frame.unbind(-1)], dim=-1)

    def has(self, name: str) -> bool:
        return name in self._columns

    def state_dict(self) -> dict[str, Any]:
        used = min(self._added, self._rows) * self._envs
        # By way of NumPy, because torch would save all of the storage behind a slice.
        columns = {k: torch.from_numpy(v[:used].cpu().numpy()) for k, v in self._columns.items()}
        episode_step = torch.from_numpy(self._episode_step[:used])
        return {"added": self._added, "episode_step": episode_step, "columns": columns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added, used = state["added"], len(state["episode_step"])
        self._episode_step[:used] = state["episode_step"].numpy()
        for name, column in self._columns.items():
            column[:used] = state["columns"][name]

    def _lengths(self, starts: np.ndarray, most: int) -> np.ndarray:
        laters = np.arange(1, most + 1)
        episode_steps = self._episode_step[self._wrap(starts[:, None] + laters * self._envs)]
        return (episode_steps >= laters).sum(axis=1)

    def _row_slots(self, row: int) -> slice:
        start = row % self._rows * self._envs
        return slice(start, start + self._envs)

    def _wrap(self, places: np.ndarray) -> np.ndarray:
        return places % len(self._episode_step)

    def _take(self, name: str, places: np.ndarray) -> Tensor:
        index = torch.from_numpy(self._wrap(places)).to(self._device, non_blocking=True)
        return self._columns[name].index_select(0, index)


class Columns(Protocol):
    """What a batch needs of a replay."""

    def has(self, name: str) -> bool: ...

    def read(self, name: str, starts: np.ndarray, later: Later) -> Tensor: ...


class Batch:
    """Segments of `steps` transitions, whose columns are fetched only when asked for."""

    def __init__(
        self,
        replay: Columns,
        starts: np.ndarray,
        rng: np.random.Generator,
        steps: int = 1,
        later: Later = 0,
        lengths: np.ndarray | None = None,
    ) -> None:
        """`lengths` has each segment's transitions, where some may have fewer than `steps`."""
        self.rng = rng  # for choices that are made on the host
        self.steps = steps
        self._replay, self._starts, self._later = replay, starts, later
        self._lengths, self._end = lengths, later + (steps if lengths is None else lengths)

    def __len__(self) -> int:
        return len(self._starts)

    def has(self, name: str) -> bool:
        return self._replay.has(name)

    def now(self, name: str) -> Tensor:
        return self._replay.read(name, self._starts, self._later)

    def next(self, name: str) -> Tensor:
        """At the segment's end. Its last reward and its terminal flag are found here."""
        return self._replay.read(name, self._starts, self._end)

    def following(self) -> Batch:
        """The segments' ends, as the `now` of a batch that has no steps."""
        return Batch(self._replay, self._starts, self.rng, 0, self._end)

    def actions(self) -> Tensor:
        """[B, steps, A]."""
        return self._along("action", first=0)

    def discounted_return(self, discount: float, name: str = "reward") -> Tensor:
        if self.steps == 1:
            return self.next(name)
        rewards = self._along(name, first=1)
        laters = torch.arange(self.steps, device=rewards.device)
        if self._lengths is not None:
            rewards = rewards * (laters < self._lengths_beside(rewards)[:, None])
        return rewards @ discount**laters

    def end_discount(self, discount: float) -> Tensor | float:
        """The weight of the value at each segment's end."""
        if self._lengths is None:
            return discount**self.steps
        return discount ** self._lengths_beside(self.next("reward"))

    def _lengths_beside(self, values: Tensor) -> Tensor:
        return torch.from_numpy(np.asarray(self._lengths)).to(values.device, non_blocking=True)

    def _along(self, name: str, first: int) -> Tensor:
        laters = (self._later + first + step for step in range(self.steps))
        return torch.stack([self._replay.read(name, self._starts, later) for later in laters], 1)
