"""Every training setting. The defaults are the `fast` preset; `PAPER` lists where it departs."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from t2rd_core.runtime.settings import Settings as CheckedSettings
from t2rd_core.variation import Variation

# Counts of steps are often written as 5e5, which reaches us as text.
Count = Annotated[int, BeforeValidator(lambda x: float(x) if isinstance(x, str) else x)]


class Group(CheckedSettings):
    model_config = Variation.model_config


class RunSettings(Group):
    """What to train, for how long, and on what hardware."""

    task: Literal["reach", "peg"] = "reach"
    """What the arm learns."""
    method: str = "t2rd"
    """t2rd, or sac as the control."""
    preset: Literal["fast", "paper"] = "fast"
    """Where the settings that you leave out come from."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed on the same machine gives the same policy."""
    steps: Count = Field(16_000, ge=1)
    """Simulator steps, over all environments."""
    envs: int = Field(8, ge=1, le=256)
    """Environments that step side by side."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the learner runs."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the convolutions in training; auto takes bfloat16 where the hardware gains from it."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Use torch.compile; auto does on CUDA."""
    checkpoint_every_s: float = Field(45.0, gt=0)
    """Time between checkpoints."""
    validate_every: Count = Field(2_000, ge=1)
    """Steps between scores on the validation look."""
    validate_after_share: float = Field(0.85, ge=0, le=1)
    """Share of the run that passes before the first validation."""
    validation_episodes: int = Field(40, ge=0)
    """Episodes in each validation; 0 turns validation off."""
    keep: Literal["best", "last"] = "best"
    """Export the weights with the best validation return, or the final ones."""
    test_episodes: int = Field(200, ge=1)
    """Episodes on the unseen look in the closing measurement."""


class ViewSettings(Group):
    """What the learner sees."""

    look: Literal["plain", "random"] = "random"
    """The look to train in. Test looks cannot be trained in."""
    paired: bool = True
    """Draw each state again in a new appearance, and use that as the augmented view."""
    near_start_share: float = Field(0.0, ge=0, le=1)
    """Share of training episodes that start close to the goal. Test episodes never do."""
    proprio: bool = False
    """Give the policy the tool's position as well."""
    image_size_px: int = Field(48, ge=16, le=256)
    """Side of the policy's picture."""
    crop_px: int = Field(0, ge=0)
    """Side of the window that the network reads: random in training, central later; 0 is all."""
    shift_px: int = Field(3, ge=0, le=16)
    """Largest random shift in training."""
    frames: int = Field(1, ge=1, le=8)
    """Pictures in the policy's stack."""
    overlay_probability: float = Field(0.5, ge=0, le=1)
    """Chance that a batch's strong augmentation is overlay, not random convolution."""
    overlays: str | None = None
    """A folder of pictures to overlay, such as Places365; procedural ones without it."""
    strong_share: float = Field(0.06, ge=0, le=1)
    """Share of paired views that also get the strong augmentation. Unpaired views all do."""


class NetworkSettings(Group):
    """The networks."""

    encoder: Literal["keypoint", "small", "paper"] = "keypoint"
    """keypoint: finds points on the arm and goal; small: 3 convolutions; paper: 11."""
    encoder_channels: int = Field(24, ge=4)
    """Channels of the convolutions."""
    mu_size: int = Field(50, ge=2)
    """Length of mu, and of epsilon."""
    hidden_size: int = Field(128, ge=4)
    """Width of the actor and the critics."""
    layer_norm: bool = True
    """Normalise the critics' hidden layers."""


class SacSettings(Group):
    """Soft actor-critic."""

    critic_input: Literal["state", "mu"] = "state"
    """What the critics judge from: the simulator's true state, or mu. The actor reads mu."""
    stored_features: bool = True
    """SAC reads the encoder's output as stored when acting, and runs no convolution."""
    augmented_critic_share: float = Field(0.0, ge=0, le=1)
    """Share of SAC's pictures that are the augmented view; targets come from the clean one."""
    discount: float = Field(0.9, ge=0, lt=1)
    """Gamma."""
    batch_size: int = Field(256, ge=2)
    """Transitions in one update."""
    updates_per_step: float = Field(0.25, gt=0)
    """Updates for each simulator step."""
    warmup_steps: Count = Field(400, ge=1)
    """Random steps before learning starts."""
    replay_capacity: Count = Field(30_000, ge=100)
    """Steps that the replay holds."""
    replay_newest_share: float = Field(0.75, gt=0, le=1)
    """Draw only from this newest share of the run's steps, whose stored features are fresh."""
    learning_rate: float = Field(2e-3, gt=0)
    """Of the actor and the critics."""
    final_learning_rate_share: float = Field(0.03, gt=0, le=1)
    """Learning rates fall to this share over the second half of the run."""
    initial_temperature: float = Field(0.02, gt=0)
    """Alpha at the start."""
    temperature_learning_rate: float = Field(1e-3, gt=0)
    """Of log alpha."""
    actor_every: int = Field(1, ge=1)
    """Updates between steps of the actor and of the target critic."""
    critic_target_rate: float = Field(0.05, gt=0, le=1)
    """Tau of the Q heads."""
    encoder_target_rate: float = Field(0.05, gt=0, le=1)
    """Tau of the target critic's encoder and projection."""


class AuxiliarySettings(Group):
    """The losses that shape the representation."""

    auxiliary_every: int = Field(1, ge=1)
    """Updates between auxiliary steps (omega)."""
    auxiliary_batch_size: int = Field(32, ge=2)
    """Pictures in one auxiliary step."""
    auxiliary_learning_rate: float = Field(3e-4, gt=0)
    """Of the auxiliary step."""
    keypoint_learning_rate: float = Field(1e-2, gt=0)
    """Of an encoder that is taught keypoints, at the start."""
    muon_learning_rate: float = Field(0.04, ge=0)
    """Of that encoder's convolutions, which Muon trains; 0 leaves them to Adam."""
    keypoint_weight: float = Field(1.0, ge=0)
    """Teach the keypoint encoder the simulator's true keypoints."""
    offset_weight: float = Field(1.0, ge=0)
    """Teach mu the tool's true offset from the goal."""
    consistency_weight: float = Field(1.0, ge=0)
    """Lambda 1."""
    reconstruction_weight: float = Field(1.0, ge=0)
    """Lambda 2, of cross-reconstruction."""
    dynamics_weight: float = Field(0.1, ge=0)
    """Lambda 3, of cross-dynamics."""
    predictor: bool = False
    """Put the predictor h between mu and T2RD's losses."""
    normalised_losses: bool = True
    """Compare unit vectors in T2RD's losses, and not raw ones."""
    ema_rate: float = Field(0.05, gt=0, le=1)
    """Rho, of T2RD's target branch."""


class Settings(
    Variation, AuxiliarySettings, SacSettings, NetworkSettings, ViewSettings, RunSettings
):
    """One flat name space, shared by the flags and by YAML files."""

    @model_validator(mode="after")
    def _check_combinations(self) -> Settings:
        finds_keypoints = self.encoder == "keypoint"
        if self.crop_px and not 16 <= self.crop_px <= self.image_size_px:
            raise ValueError("crop_px must be 0, or from 16 up to image_size_px")
        if self.crop_px not in (0, self.image_size_px) and self.shift_px:
            raise ValueError("crop and shift do the same job; set crop_px or shift_px to 0")
        if self.encoder == "paper" and self.window_px < 43:
            raise ValueError("the paper's encoder needs a picture of at least 43 px")
        if finds_keypoints and self.window_px % 4:
            raise ValueError("the keypoint encoder needs a picture whose side divides by 4")
        if self.keypoint_weight and not finds_keypoints:
            raise ValueError("keypoint_weight needs the keypoint encoder; set it to 0")
        if self.stored_features and not self.keypoint_weight:
            raise ValueError(
                "only taught keypoints stay valid in the replay; turn stored_features off"
            )
        if self.stored_features and self.augmented_critic_share:
            raise ValueError("augmented_critic_share needs pictures; turn stored_features off")
        if self.replay_capacity < 4 * self.envs * (self.frames + 1):
            raise ValueError("replay_capacity is too small for this many envs and frames")
        return self

    @property
    def window_px(self) -> int:
        return self.crop_px or self.image_size_px

    @property
    def variation(self) -> dict[str, float]:
        return self.model_dump(include=set(Variation.model_fields))

    @property
    def policy_env(self) -> dict[str, Any]:
        """What an environment needs in order to observe what the policy takes."""
        return self.model_dump(include={"image_size_px", "frames", "proprio"})

    @property
    def training_env(self) -> dict[str, Any]:
        labels = self.critic_input == "state" or bool(self.keypoint_weight or self.offset_weight)
        own = self.model_dump(include={"look", "paired", "near_start_share"})
        return self.policy_env | own | {"labels": labels, "variation": self.variation}


GROUPS = (RunSettings, ViewSettings, NetworkSettings, SacSettings, AuxiliarySettings, Variation)

FAST_VARIATION = Variation(
    camera_shift_m=0.045,
    camera_tilt_deg=4.5,
    camera_roll_deg=3.0,
    fov_error_deg=2.0,
    exposure_stops=0.6,
    white_balance=0.15,
    blur_px=0.7,
    noise_levels=6.0,
    light_tilt_deg=60.0,
    shadow_share=0.15,
    arm_shade=0.4,
    goal_shade=0.2,
    clutter=4,
    delay_s=0.2,
    speed_error=0.25,
    lag_s=0.08,
)
FAST_BY_TASK: dict[str, dict[str, Any]] = {
    "reach": {},
    "peg": {"steps": 32_000, "image_size_px": 64, "near_start_share": 0.4, "discount": 0.95},
}

# The papers' robot protocol: one plain look, one frame, auxiliary batches of 256.
PAPER: dict[str, Any] = {
    "steps": 500_000,
    "envs": 1,
    "checkpoint_every_s": 1800.0,
    "validate_every": 10_000,
    "validate_after_share": 0.0,
    "keep": "last",
    "look": "plain",
    "paired": False,
    "image_size_px": 100,
    "crop_px": 84,
    "shift_px": 0,
    "encoder": "paper",
    "encoder_channels": 32,
    "mu_size": 100,
    "hidden_size": 1024,
    "layer_norm": False,
    "critic_input": "mu",
    "stored_features": False,
    "discount": 0.99,
    "learning_rate": 1e-3,
    "validation_episodes": 30,
    "batch_size": 128,
    "actor_every": 2,
    "auxiliary_every": 2,
    "updates_per_step": 1.0,
    "warmup_steps": 1000,
    "replay_capacity": 500_000,
    "replay_newest_share": 1.0,
    "final_learning_rate_share": 1.0,
    "initial_temperature": 0.1,
    "temperature_learning_rate": 1e-4,
    "critic_target_rate": 0.01,
    "auxiliary_batch_size": 256,
    "muon_learning_rate": 0.0,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
    "reconstruction_weight": 100.0,
    "predictor": True,
    "ema_rate": 0.005,
}


def preset_values(preset: str, task: str) -> dict[str, Any]:
    """What a preset lays over the fields' own defaults."""
    if preset == "paper":
        return dict(PAPER)
    return FAST_VARIATION.model_dump() | FAST_BY_TASK[task]
