"""What the user points at: an object and a goal, each as a pixel or as a point."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from t2rd_core.validation import CheckedSettings


def _listed(value: Any) -> Any:
    """A detector gives arrays."""
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


Pixel = Annotated[tuple[float, ...], Field(min_length=2, max_length=2), BeforeValidator(_listed)]
Point = Annotated[tuple[float, ...], Field(min_length=3, max_length=3), BeforeValidator(_listed)]


class Pointing(CheckedSettings):
    """Pixels are those of the fixed camera's image, and points are in the arm's base frame."""

    object_px: Pixel | None = None
    object_m: Point | None = None
    goal_px: Pixel | None = None
    goal_m: Point | None = None
    grasp_height_m: Annotated[float, Field(gt=0, le=0.25)] | None = None

    @model_validator(mode="after")
    def _one_of_each(self) -> Pointing:
        for name in ("object", "goal"):
            if getattr(self, f"{name}_px") and getattr(self, f"{name}_m"):
                raise ValueError(f"give {name}_px or {name}_m, and not both")
        return self

    @property
    def is_empty(self) -> bool:
        return not (self.object_px or self.object_m or self.goal_px or self.goal_m)
