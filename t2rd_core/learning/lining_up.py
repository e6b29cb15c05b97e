"""A peg that learned with no labels sinks only once it is lined up, and stays so in the box."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from t2rd_core.learning.vision.rays import length, ramp
from t2rd_core.settings.scene import Scene
from t2rd_core.settings.schema import Settings

# Sideways actions below which a peg sinks freely, and above which not at all; chosen on validation.
_LINED_UP, _ASIDE = 0.05, 0.25
_HEIGHTS_M = (0.035, 0.05)  # over the rim
_DEPTHS_M = (0.005, 0.015)  # under it
_CREEPING = (0.1, 0.25)  # sideways actions that are dropped in the box, and that are kept


@dataclass(frozen=True)
class LiningUp:
    rim_m: float

    @classmethod
    def of(cls, settings: Settings) -> LiningUp | None:
        rim_m = cast(float, settings.cell.scene.get("box_height_m", Scene().box_height_m))
        return cls(rim_m) if settings.pixel.lines_up_first else None

    def __call__(self, action: Tensor, tool_position_m: Tensor | None) -> Tensor:
        """For [N, 3] velocities. The actor's wish to go sideways tells that it is not there yet."""
        sideways, upward = action[:, :2], action[:, 2:]
        speed = length(sideways)
        held_back = ramp(speed, _LINED_UP, _ASIDE) * upward.clamp(max=0)
        if tool_position_m is not None:
            height_m = tool_position_m[:, 2:] - self.rim_m
            # Training has seldom seen the peg high above the box.
            held_back = held_back * (1 - ramp(height_m, *_HEIGHTS_M))
            # The box hides the peg's end, and a slight error there would creep into a wall.
            creeps = ramp(-height_m, *_DEPTHS_M) * (1 - ramp(speed, *_CREEPING))
            sideways = sideways * (1 - creeps)
        return torch.cat([sideways, upward - held_back], dim=1)
