"""The settings of learning from the simulator's labels."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, SAC_LEARNERS, Group

SHIPPED, NOTHING = "shipped", "none"
PRETRAINED_CHANNELS, PRETRAINED_PX = 32, 80
NO_LABELS = {
    "critic_input": "mu",
    "stored_features": False,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
}


class LabelSettings(Group):
    """Which labels SAC learns from. The learner pixel_sac has them all off."""

    needs = {"learner": SAC_LEARNERS}

    critic_input: Literal["state", "mu"] = "state"
    """What the critics read: the simulator's true state, or mu. The actor always reads mu."""
    stored_features: bool = True
    """SAC reads the encoder's output as it was stored when acting, and runs no convolution."""
    keypoint_weight: float = Field(1.0, ge=0)
    """The weight of the loss that teaches the encoder the simulator's true keypoints."""
    offset_weight: float = Field(1.0, ge=0)
    """The weight of the loss that teaches mu the tool's true offset from the goal."""

    @property
    def any_in_use(self) -> bool:
        return self.model_dump() != NO_LABELS


class KeypointSettings(Group):
    """Training the keypoint encoder."""

    needs = {"learner": ("privileged_sac", "dagger")}

    pretrained: str = SHIPPED
    """The keypoint encoder's first weights: shipped, none, or a file from `t2rd pretrain`."""
    pose_batch_size: int = Field(20, ge=0, le=MAX_BATCH_SIZE)
    """The images of free poses, which belong to no episode, in one auxiliary step."""
    keypoint_learning_rate: float = Field(1e-2, gt=0)
    """Adam's rate for the keypoint encoder, at the start."""
    muon_learning_rate: float = Field(0.04, ge=0)
    """Muon's rate for that encoder's convolutions; 0 leaves them to Adam."""


class PrivilegedSettings(Group):
    """The learner privileged_sac."""

    needs = {"learner": ("privileged_sac",)}

    pretrained_rate_share: float = Field(0.15, gt=0, le=1)
    """A pretrained encoder learns at this share of its two learning rates."""
    shifted_keypoint_share: float = Field(0.8, ge=0, le=1)
    """In this share of the actor's batch, keypoints are reprojected for a random camera pose."""
    shifts_goal: bool = False
    """They are also reprojected for a random goal position, unless the policy has proprio."""
    imitation_weight: float = Field(0.0, ge=0)
    """The weight of the loss that teaches the actor the action of the task's scripted expert."""
    imitate_exploring: bool = False
    """Hold the exploring action to the expert's, and not only its mean, which calms it."""


class DaggerSettings(Group):
    """The learner dagger."""

    needs = {"learner": ("dagger",)}

    scripted_share: float = Field(0.5, gt=0, le=1)
    """After this share of the run, the task's expert drives in no environment any more."""
