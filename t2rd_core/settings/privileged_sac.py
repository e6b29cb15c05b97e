"""The settings of the learner with labels, and the `fast` preset for deployment."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, Choices, Group, Values

SHIPPED, NOTHING = "shipped", "none"
PRETRAINED_CHANNELS, PRETRAINED_PX = 32, 80
_FAST = {
    "steps": 8_000,
    "image_size_px": PRETRAINED_PX,
    "encoder_channels": PRETRAINED_CHANNELS,
    "replay_capacity": 5_000,
    "replay_newest_share": 1.0,
    "auxiliary_every": 2,
    "auxiliary_batch_size": 12,
    "validate_every": 1_000,
    "validation_episodes": 24,
}
# Only these experts are known to be worth following.
_BY_TASK: dict[str, Values] = {
    "reach": {"imitation_weight": 30.0, "near_start_share": 0.5, "shifts_goal": True},
    "peg": {
        "steps": 20_000,
        "discount": 0.95,
        "updates_per_step": 0.5,
        "batch_size": 192,
        "auxiliary_every": 3,
        "auxiliary_batch_size": 18,
        "pose_batch_size": 16,
        "replay_capacity": 7_000,
        "impact_cost": 1.0,
        # The reward alone would have it dive for the box and slide in over the rim.
        "imitation_weight": 150.0,
        "offset_weight": 15.0,
        # One camera cannot tell higher from further away. If the peg is often off the axis on its
        # way down, the actor learns to doubt that it is on it, and hovers or drifts.
        "imitate_exploring": True,
        "initial_temperature": 0.1,
        "target_entropy": -2.2,
        "shifts_goal": True,
    },
}
_THOROUGH_STEPS_FACTOR = 4
# A RealSense D435 or D415. The policy also learns the wider lens that the environments have.
_USUAL_LENS = {"scene": {"camera_fov_deg": 42.0}, "fov_wider_deg": 8.0}
# With these values a run uses no label, and so has the learner from pixels.
NO_LABELS: Values = {
    "critic_input": "mu",
    "stored_features": False,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
}


def usual_lens(choices: Choices) -> Values:
    has_own = choices.scene.get("camera_fov_deg") or choices.scene.get("camera_on_wrist")
    return {} if has_own else _USUAL_LENS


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
    keypoint_network: Literal["unet", "hourglass"] = "unet"
    """hourglass is that of T2RD 0.1: it gives no confidence, and needs none of the next seven."""
    pretrained: str = SHIPPED
    """The keypoint encoder's first weights: shipped, none, or a file from `t2rd pretrain`."""
    pretrained_rate_share: float = Field(0.15, gt=0, le=1)
    """A pretrained encoder learns at this share of its two learning rates."""
    pose_batch_size: int = Field(20, ge=0, le=MAX_BATCH_SIZE)
    """Pictures of free poses, which belong to no episode, in one auxiliary step."""
    shifted_keypoint_share: float = Field(0.8, ge=0, le=1)
    """Share of the actor's batch whose keypoints are moved as another camera error would."""
    shifts_goal: bool = False
    """They are also moved as if goal and tool stood elsewhere, unless the policy has proprio."""
    imitation_weight: float = Field(0.0, ge=0)
    """Teach the actor the action of the task's scripted expert."""
    imitate_exploring: bool = False
    """Hold the exploring action to the expert's, and not only its mean, which calms it."""
    keypoint_learning_rate: float = Field(1e-2, gt=0)
    """Of an encoder that is taught keypoints, at the start."""
    muon_learning_rate: float = Field(0.04, ge=0)
    """Of that encoder's convolutions, which Muon trains; 0 leaves them to Adam."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        values = _FAST | _BY_TASK.get(choices.task, {}) | usual_lens(choices)
        if choices.preset == "thorough":
            values |= {"steps": _THOROUGH_STEPS_FACTOR * values["steps"], "validate_every": 2_000}
        return values

    @property
    def uses_labels(self) -> bool:
        return any(getattr(self, name) != value for name, value in NO_LABELS.items())
