"""A peg that learned with no labels sinks to the rim only once it is over the opening."""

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
        held_back = ramp(length(sideways), _LINED_UP, _ASIDE) * upward.clamp(max=0)
        if tool_position_m is not None:  # training has seldom seen the peg high above the box
            held_back = held_back * (1 - ramp(tool_position_m[:, 2:] - self.rim_m, *_HEIGHTS_M))
        return torch.cat([sideways, upward - held_back], dim=1)
