"""The settings of the networks, of the updates and of soft actor-critic."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, SAC_LEARNERS, Count, Group
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS


class NetworkSettings(Group):
    """The networks, and the window of the image that they read."""

    crop_px: int = Field(0, ge=0, le=256)
    """The side of the window, which is random in training and central later; 0 is the image."""
    shift_px: int = Field(3, ge=0, le=16)
    """The largest random shift of the window in training."""
    encoder: Literal["keypoint", "small", "paper"] = "keypoint"
    """keypoint: finds points on the arm and goal; small: strided convolutions; paper: its CNN."""
    keypoint_network: Literal["unet", "hourglass"] = "unet"
    """The keypoint encoder's network. Runs of T2RD 0.1 have the hourglass."""
    encoder_layers: int = Field(3, ge=3, le=64)
    """The number of convolutions in the small and in the paper's encoder."""
    per_frame_layers: int = Field(0, ge=0, le=64)
    """This many of them see each frame of a stack alone, as in SimGRL."""
    encoder_channels: int = Field(PRETRAINED_CHANNELS, ge=4, le=512)
    """The channels of the convolutions."""
    hidden_size: int = Field(128, ge=4, le=8192)
    """The width of the actor and the critics."""


class UpdateSettings(Group):
    """The replay buffer and the updates."""

    batch_size: int = Field(256, ge=2, le=MAX_BATCH_SIZE)
    """The transitions in one update."""
    auxiliary_batch_size: int = Field(12, ge=2, le=MAX_BATCH_SIZE)
    """The images in one auxiliary step, which trains the representation."""
    updates_per_step: float = Field(0.25, gt=0, le=100)
    """The updates for each simulator step."""
    warmup_steps: Count = Field(400, ge=1)
    """The random steps before learning starts."""
    replay_capacity: Count = Field(5_000, ge=100)
    """The steps that the replay buffer holds."""
    replay_newest_share: float = Field(1.0, gt=0, le=1)
    """Draw only from this newest share of the run's steps, whose stored features are fresh."""
    learning_rate: float = Field(2e-3, gt=0)
    """The learning rate of the actor and the critics."""
    final_learning_rate_share: float = Field(0.03, gt=0, le=1)
    """All learning rates fall to this share by the end of the run."""


class SacSettings(Group):
    """Soft actor-critic."""

    needs = {"learner": SAC_LEARNERS}

    mu_size: int = Field(50, ge=2, le=8192)
    """The length of mu, and of epsilon."""
    layer_norm: bool = True
    """Normalise the critics' hidden layers."""
    augmented_critic_share: float = Field(0.0, ge=0, le=1)
    """The share of SAC's images that are the augmented view."""
    augmented_targets: bool = False
    """Augment that share of the next images too, from which the critics' targets come."""
    discount: float = Field(0.9, ge=0, lt=1)
    """The discount of later rewards (gamma)."""
    reward_scale: float = Field(1.0, gt=0)
    """The critics learn rewards times this. A step's reward should then span about 1."""
    return_steps: int = Field(1, ge=1, le=1000)
    """The n of n-step returns, which are cut short at an episode's end."""
    initial_temperature: float = Field(0.02, gt=0)
    """The temperature (alpha) at the start."""
    target_entropy: float = Field(-1.0, ge=-5, le=0.5)
    """The entropy that the temperature steers towards, for each entry of the action."""
    temperature_learning_rate: float = Field(1e-3, gt=0)
    """The learning rate of the temperature's logarithm."""
    actor_every: int = Field(1, ge=1)
    """The updates between steps of the actor and of the target critic."""
    critic_target_rate: float = Field(0.05, gt=0, le=1)
    """The rate (tau) at which the target critics follow the critics."""
    encoder_target_rate: float = Field(0.05, gt=0, le=1)
    """The same rate for the target critics' encoder and projection."""
    auxiliary_every: int = Field(2, ge=1)
    """The updates between auxiliary steps (omega)."""
    auxiliary_learning_rate: float = Field(3e-4, gt=0)
    """The learning rate of the method's auxiliary losses."""


class AugmentationSettings(Group):
    """Strong augmentation."""

    needs = {"learner": SAC_LEARNERS}

    strong_augmentation: Literal["overlay_or_convolution", "spd"] = "overlay_or_convolution"
    """spd is one of convolution, greyscale, cutout and colour jitter."""
    overlay_probability: float = Field(0.5, ge=0, le=1)
    """The chance that a batch's strong augmentation is overlay, and not random convolution."""
    overlays: str | None = None
    """A folder of images to overlay, such as Places365. Without it they are procedural."""
    overlay_slide_px: float = Field(0.0, ge=0, le=256)
    """The overlay moves up to this far from frame to frame of a stack, as in SimGRL."""
    overlay_bars: int = Field(0, ge=0, le=200)
    """Draw up to this many straight bars on each image that is overlaid or pasted."""
    paste_share: float = Field(0.0, ge=0, le=1)
    """The chance that a texture is instead pasted over whatever a fixed camera sees at rest."""
    paste_margin_levels: float = Field(0.0, ge=0, le=225)
    """The paste also covers what differs by up to this much, of 255: shadows and blended edges."""
    strong_share: float = Field(0.06, ge=0, le=1)
    """The share of paired views that also get the strong augmentation. Unpaired views all do."""


class PixelSettings(Group):
    """The learner pixel_sac."""

    needs = {"learner": ("pixel_sac",)}

    next_action_encoder: Literal["online", "target"] = "online"
    """Whose z gives the next action in the critics' targets; target saves one encoder pass."""
    clean_share: float = Field(0.0, ge=0, lt=1)
    """For this first share of the run, any method is SAC on shifted images and no more."""
