"""The settings of a run that are not the arm's: the node's parameters, and `Controller`'s."""

from __future__ import annotations

from dataclasses import fields

from pydantic import Field

from t2rd_core.arms.settings import SpeedScale
from t2rd_core.control.supervisor import Rules
from t2rd_core.validation import CheckedSettings


class RunSettings(CheckedSettings):
    speed_scale: SpeedScale | None = Field(None, description="share of the trained speed, up to 1")
    max_run_s: float = Field(Rules.max_run_s, gt=0, description="a run ends after this long")
    max_retries: int = Field(Rules.max_retries, ge=0, description="new tries after a contact")
    max_wait_s: float = Field(5.0, gt=0, description="a run that has not begun by then is off")
    # Above the 0.9 s by which usb_cam's stamps have been seen to be off.
    max_image_age_s: float = Field(1.0, gt=0, description="stop on frames stamped longer ago")
    latch_faults: bool = Field(True, description="after a fault, stay stopped until enabled")
    refuse_frozen: bool = Field(True, description="stop when the camera repeats one image")

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include={field.name for field in fields(Rules)}))
