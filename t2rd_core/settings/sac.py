"""The settings of the networks, of the updates and of soft actor-critic."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import MAX_BATCH_SIZE, SAC_LEARNERS, Count, Group
from t2rd_core.settings.privileged_sac import PRETRAINED_CHANNELS


class NetworkSettings(Group):
    """The networks, and the window of the image that they read."""

    crop_px: int = Field(0, ge=0, le=256)
    """The side of the window that the encoder reads, which is random in training and central
    afterwards. With 0, it reads the whole image."""
    shift_px: int = Field(3, ge=0, le=16)
    """The largest random shift of the window in training."""
    encoder: Literal["keypoint", "small", "spatial_softmax", "paper"] = "keypoint"
    """The kind of encoder: keypoint finds points on the arm and the goal, small has a few strided
    convolutions, spatial_softmax tells where features of its own choice lie, and paper is the
    papers' CNN."""
    keypoint_network: Literal["unet", "hourglass"] = "unet"
    """The keypoint encoder's network. Only older runs use the hourglass."""
    encoder_layers: int = Field(3, ge=3, le=64)
    """The number of convolutions in any encoder but the keypoint encoder."""
    per_frame_layers: int = Field(0, ge=0, le=64)
    """The number of those convolutions that see each frame of a stack alone, as in SimGRL."""
    encoder_channels: int = Field(PRETRAINED_CHANNELS, ge=4, le=512)
    """The number of channels in the convolutions. The shipped keypoint encoder has 32, so with
    another number it is trained from scratch."""
    hidden_size: int = Field(128, ge=4, le=8192)
    """The width of the hidden layers of the actor and the critics."""


class UpdateSettings(Group):
    """The replay buffer and the updates."""

    batch_size: int = Field(256, ge=2, le=MAX_BATCH_SIZE)
    """The number of transitions in one update."""
    auxiliary_batch_size: int = Field(12, ge=2, le=MAX_BATCH_SIZE)
    """The number of images in one auxiliary step, which trains the encoder."""
    updates_per_step: float = Field(0.25, gt=0, le=100)
    """The number of updates for each simulator step."""
    warmup_steps: Count = Field(400, ge=1)
    """The number of random steps before learning starts. In a new run it must not exceed
    `steps`."""
    exploration_hold_steps: float = Field(1.0, ge=1)
    """A random action of the warm-up, and SAC's noise in the first quarter of a run, is held for
    this many steps on average. Some sparse rewards are found only so."""
    replay_capacity: Count = Field(5_000, ge=100)
    """The number of steps that the replay buffer holds. The buffer must fit in the free memory."""
    replay_newest_share: float = Field(1.0, gt=0, le=1)
    """Batches are drawn only from this newest share of the run's steps, whose stored features are
    fresh."""
    learning_rate: float = Field(2e-3, gt=0)
    """The learning rate of the actor and the critics."""
    final_learning_rate_share: float = Field(0.03, gt=0, le=1)
    """All learning rates fall to this share of their first value by the end of the run."""


class SacSettings(Group):
    """The settings of soft actor-critic (SAC)."""

    needs = {"learner": SAC_LEARNERS}

    mu_size: int = Field(50, ge=2, le=8192)
    """The length of mu, the content vector that the actor reads, and of epsilon, the style
    vector."""
    layer_norm: bool = True
    """Normalise the critics' hidden layers."""
    augmented_critic_share: float = Field(0.0, ge=0, le=1)
    """The share of SAC's images that are replaced by their augmented view."""
    augmented_targets: bool = False
    """Augment that share of the next images too, from which the critics' targets come."""
    discount: float = Field(0.9, ge=0, lt=1)
    """The discount of later rewards (gamma)."""
    reward_scale: float = Field(1.0, gt=0)
    """Rewards are multiplied by this for the critics. A step's reward should then span about 1."""
    return_steps: int = Field(1, ge=1, le=1000)
    """The number of steps in an n-step return. A return is cut short at the end of an episode."""
    initial_temperature: float = Field(0.02, gt=0)
    """The entropy temperature (alpha) at the start."""
    target_entropy: float = Field(-1.0, ge=-5, le=0.5)
    """The entropy that the temperature steers towards, for each entry of the action."""
    temperature_learning_rate: float = Field(1e-3, gt=0)
    """The learning rate of the temperature's logarithm."""
    actor_every: int = Field(1, ge=1)
    """The number of updates between steps of the actor and of the target critics."""
    critic_target_rate: float = Field(0.05, gt=0, le=1)
    """The rate (tau) at which the target critics follow the critics."""
    encoder_target_rate: float = Field(0.05, gt=0, le=1)
    """The rate at which the target critics' encoder and projection follow the online ones."""
    auxiliary_every: int = Field(2, ge=1)
    """The number of updates between auxiliary steps (omega)."""
    auxiliary_learning_rate: float = Field(3e-4, gt=0)
    """The learning rate of the method's auxiliary losses."""


class AugmentationSettings(Group):
    """The strong augmentation of images."""

    needs = {"learner": SAC_LEARNERS}

    strong_augmentation: Literal["overlay_or_convolution", "spd"] = "overlay_or_convolution"
    """The kind of strong augmentation. With spd, it is one of random convolution, greyscale, cutout
    and colour jitter."""
    overlay_probability: float = Field(0.5, ge=0, le=1)
    """The chance that a batch's strong augmentation is overlay, and not random convolution."""
    overlays: str | None = None
    """A folder of images to overlay, such as Places365, of which up to 2,000 are used. Without it,
    the overlays are generated."""
    overlay_slide_px: float = Field(0.0, ge=0, le=256)
    """The overlay moves up to this far from frame to frame of a stack, as in SimGRL."""
    overlay_bars: int = Field(0, ge=0, le=200)
    """Draw up to this many straight bars on each image that is overlaid or pasted."""
    paste_share: float = Field(0.0, ge=0, le=1)
    """The chance that a texture is instead pasted over whatever a fixed camera sees at rest."""
    paste_margin_levels: float = Field(0.0, ge=0, le=225)
    """The paste also covers pixels that differ from that still image by up to this many levels out
    of 255, such as shadows. With a margin, it also blends the edges of what remains with the new
    background."""
    swap_share: float = Field(0.0, ge=0, le=1)
    """The share of paired views that take the background of another. It needs `plain_episodes`."""
    strong_share: float = Field(0.06, ge=0, le=1)
    """The share of paired views that also get the strong augmentation. Without `paired`, every view
    gets it."""


class PixelSettings(Group):
    """The settings of learning from images and rewards alone."""

    needs = {"learner": ("pixel_sac",)}

    next_action_encoder: Literal["online", "target"] = "online"
    """The encoder that gives the next action in the critics' targets. Choosing target saves one
    encoder pass in each update."""
    impact_free_share: float = Field(0.0, ge=0, lt=1)
    """The critics ignore `impact_cost` in this first share of the run. It then fades in over half
    as long again."""
    lines_up_first: bool = False
    """Near the box's rim, the exported actor descends only when it commands little sideways motion.
    In the box, it drops small sideways commands. This keeps the peg off the rim and the walls when
    the policy slightly misjudges its position."""
    clean_share: float = Field(0.0, ge=0, lt=1)
    """During this first share of the run, every method is plain SAC on shifted images."""
