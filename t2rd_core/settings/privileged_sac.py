"""The settings of learning from the simulator's labels."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, SAC_LEARNERS, Group

SHIPPED, NOTHING = "shipped", "none"
PRETRAINED_CHANNELS, PRETRAINED_PX = 32, 80
GENTLE_RATE_SHARE = 0.03  # up to which fine-tuning forgets little
NO_LABELS = {
    "critic_input": "mu",
    "stored_features": False,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
}


class LabelSettings(Group):
    """The simulator's labels that SAC learns from. The learner pixel_sac has them all off."""

    needs = {"learner": SAC_LEARNERS}

    critic_input: Literal["state", "mu"] = "state"
    """What the critics read: the simulator's true state, or mu. The actor always reads mu."""
    stored_features: bool = True
    """Store the encoder's output while acting and let SAC read that, so that SAC's updates run no
    convolution."""
    keypoint_weight: float = Field(1.0, ge=0)
    """The weight of the loss that teaches the encoder the simulator's true keypoints. With 0, the
    policy file has neither keypoints nor confidence."""
    offset_weight: float = Field(1.0, ge=0)
    """The weight of the loss that teaches mu the tool's true offset from the goal."""

    @property
    def any_in_use(self) -> bool:
        return self.model_dump() != NO_LABELS


class KeypointSettings(Group):
    """The training of the keypoint encoder."""

    needs = {"learner": ("privileged_sac", "dagger")}

    pretrained: str = SHIPPED
    """The keypoint encoder's first weights: shipped, none, or a file from `t2rd pretrain`. With
    none, train for several times as many steps."""
    freeze_encoder: bool = False
    """Keep the pretrained encoder as it is, and train only the rest. The policy then works from
    any camera, but knows only the arms and objects of the pretraining."""
    pose_batch_size: int = Field(20, ge=0, le=MAX_BATCH_SIZE)
    """The number of images of free poses, which belong to no episode, in one auxiliary step."""
    keypoint_learning_rate: float = Field(1e-2, gt=0)
    """Adam's learning rate for the keypoint encoder, at the start."""
    muon_learning_rate: float = Field(0.04, ge=0)
    """Muon's learning rate for the keypoint encoder's convolutions. With 0, Adam trains them
    too."""


class PrivilegedSettings(Group):
    """The settings of SAC with the simulator's labels."""

    needs = {"learner": ("privileged_sac",)}

    in_metres: bool = False
    """Turn the keypoints into metres, with the camera's pose and lens as inputs of the policy. It
    needs a fixed camera."""
    pretrained_rate_share: float = Field(0.15, gt=0, le=1)
    """A pretrained encoder learns at this share of its two learning rates. Up to 0.03, a
    policy in metres also looks at each image in a mirror, as one with a frozen encoder does."""
    shifted_keypoint_share: float = Field(0.8, ge=0, le=1)
    """In this share of the actor's batch, keypoints are reprojected for a random camera pose."""
    shifts_goal: bool = False
    """Reproject those keypoints for a random goal position as well. It has no effect with
    `proprio`."""
    imitation_weight: float = Field(0.0, ge=0)
    """The weight of the loss that teaches the actor the action of the task's scripted expert."""
    imitate_exploring: bool = False
    """Apply the imitation loss to the sampled action, and not only to its mean. This reduces
    exploration noise."""


class DaggerSettings(Group):
    """The settings of imitating the task's scripted expert (DAgger)."""

    needs = {"learner": ("dagger",)}

    scripted_share: float = Field(0.5, gt=0, le=1)
    """The scripted expert drives at first, and after this share of the run only the policy does."""
