"""The settings of the learner with labels, and the `fast` preset for deployment."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.base_settings import Choices, Group, Values

_PEG = {"steps": 32_000, "image_size_px": 64, "near_start_share": 0.4, "discount": 0.95}
# With these values a run uses no label, and so has the learner from pixels.
NO_LABELS: Values = {
    "critic_input": "mu",
    "stored_features": False,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
}


class PrivilegedSettings(Group):
    """Learning from the simulator's labels."""

    critic_input: Literal["state", "mu"] = "state"
    """What the critics judge from: the simulator's true state, or mu. The actor reads mu."""
    stored_features: bool = True
    """SAC reads the encoder's output as stored when acting, and runs no convolution."""
    keypoint_weight: float = Field(1.0, ge=0)
    """Teach the keypoint encoder the simulator's true keypoints."""
    offset_weight: float = Field(1.0, ge=0)
    """Teach mu the tool's true offset from the goal."""
    keypoint_learning_rate: float = Field(1e-2, gt=0)
    """Of an encoder that is taught keypoints, at the start."""
    muon_learning_rate: float = Field(0.04, ge=0)
    """Of that encoder's convolutions, which Muon trains; 0 leaves them to Adam."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        return _PEG if choices.task == "peg" else {}

    @property
    def uses_labels(self) -> bool:
        return any(getattr(self, name) != value for name, value in NO_LABELS.items())
