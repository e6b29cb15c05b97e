"""The settings that both learners share. Each learner lays its own defaults over these."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, Count, Group


class ViewSettings(Group):
    """Augmentation."""

    crop_px: int = Field(0, ge=0, le=256)
    """Side of the window that the network reads: random in training, central later; 0 is all."""
    shift_px: int = Field(3, ge=0, le=16)
    """Largest random shift in training."""
    strong_augmentation: Literal["overlay_or_convolution", "spd"] = "overlay_or_convolution"
    """spd: convolution, greyscale, cutout or colour jitter."""
    overlay_probability: float = Field(0.5, ge=0, le=1)
    """Chance that a batch's strong augmentation is overlay, not random convolution."""
    overlays: str | None = None
    """A folder of pictures to overlay, such as Places365; procedural ones without it."""
    overlay_slide_px: float = Field(0.0, ge=0, le=256)
    """The overlay moves up to this far from frame to frame of a stack, as in SimGRL."""
    overlay_bars: int = Field(0, ge=0, le=200)
    """Draw up to this many straight bars on each picture that is overlaid or pasted."""
    paste_share: float = Field(0.0, ge=0, le=1)
    """Chance that it is neither, but a texture pasted over whatever a fixed camera sees at rest."""
    paste_margin_levels: float = Field(0.0, ge=0, le=225)
    """The paste also covers what differs by up to this much, of 255: shadows and blended edges."""
    strong_share: float = Field(0.06, ge=0, le=1)
    """Share of paired views that also get the strong augmentation. Unpaired views all do."""


class NetworkSettings(Group):
    """The networks."""

    encoder: Literal["keypoint", "small", "paper"] = "keypoint"
    """keypoint: finds points on the arm and goal; small: strided convolutions; paper: its CNN."""
    encoder_layers: int = Field(3, ge=3, le=64)
    """Convolutions of the small and of the paper's encoder."""
    per_frame_layers: int = Field(0, ge=0, le=64)
    """So many of them see each frame of a stack alone, as in SimGRL."""
    encoder_channels: int = Field(24, ge=4, le=512)
    """Channels of the convolutions."""
    mu_size: int = Field(50, ge=2, le=8192)
    """Length of mu, and of epsilon."""
    hidden_size: int = Field(128, ge=4, le=8192)
    """Width of the actor and the critics."""
    layer_norm: bool = True
    """Normalise the critics' hidden layers."""


class SacSettings(Group):
    """Soft actor-critic."""

    augmented_critic_share: float = Field(0.0, ge=0, le=1)
    """Share of SAC's pictures that are the augmented view."""
    augmented_targets: bool = False
    """The same for the next pictures, from which the critics' targets come."""
    discount: float = Field(0.9, ge=0, lt=1)
    """Gamma."""
    reward_scale: float = Field(1.0, gt=0)
    """The critics learn rewards times this. A step's reward should then span about 1."""
    return_steps: int = Field(1, ge=1, le=1000)
    """The n of n-step returns, which are cut short at an episode's end."""
    batch_size: int = Field(256, ge=2, le=MAX_BATCH_SIZE)
    """Transitions in one update."""
    updates_per_step: float = Field(0.25, gt=0, le=100)
    """Updates for each simulator step."""
    warmup_steps: Count = Field(400, ge=1)
    """Random steps before learning starts."""
    replay_capacity: Count = Field(30_000, ge=100)
    """Steps that the replay buffer holds."""
    replay_newest_share: float = Field(0.75, gt=0, le=1)
    """Draw only from this newest share of the run's steps, whose stored features are fresh."""
    learning_rate: float = Field(2e-3, gt=0)
    """Of the actor and the critics."""
    final_learning_rate_share: float = Field(0.03, gt=0, le=1)
    """Learning rates fall to this share over the second half of the run."""
    initial_temperature: float = Field(0.02, gt=0)
    """Alpha at the start."""
    target_entropy: float = Field(-1.0, ge=-5, le=0.5)
    """That alpha steers the exploration towards, for each entry of the action."""
    temperature_learning_rate: float = Field(1e-3, gt=0)
    """Of log alpha."""
    actor_every: int = Field(1, ge=1)
    """Updates between steps of the actor and of the target critic."""
    critic_target_rate: float = Field(0.05, gt=0, le=1)
    """Tau of the Q heads."""


class AuxiliarySettings(Group):
    """The losses that shape the representation."""

    auxiliary_every: int = Field(1, ge=1)
    """Updates between auxiliary steps (omega)."""
    auxiliary_batch_size: int = Field(32, ge=2, le=MAX_BATCH_SIZE)
    """Pictures in one auxiliary step."""
    auxiliary_learning_rate: float = Field(3e-4, gt=0)
    """Of the auxiliary step."""
