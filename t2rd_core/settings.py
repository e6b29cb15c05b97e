"""Every training setting. The defaults are `fast` on reach; presets.py has the others."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from t2rd_core.catalogue import CELL_TASKS, GYM_PREFIX, TASKS, VIDEO_LOOKS, looks_of
from t2rd_core.method_settings import BaselineSettings, BitSettings, T2rdSettings
from t2rd_core.runtime.settings import Settings as CheckedSettings
from t2rd_core.variation import Variation

# Counts of steps are often written as 5e5, which reaches us as text.
Count = Annotated[int, BeforeValidator(lambda x: float(x) if isinstance(x, str) else x)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda x: x.replace(",", " ").split() if isinstance(x, str) else x),
]


def _as_mapping(value: Any) -> Any:
    try:
        return yaml.safe_load(value) if isinstance(value, str) else value
    except yaml.YAMLError:
        raise ValueError("it should look like {name: value, other: value}") from None


Mapping = Annotated[dict[str, JsonValue], BeforeValidator(_as_mapping)]


class Group(CheckedSettings):
    model_config = Variation.model_config


class RunSettings(Group):
    """What to train, for how long, and on what hardware."""

    task: str = "reach"
    """reach, peg, a benchmark task such as cartpole-swingup, or gym:ID."""
    method: str = "t2rd"
    """t2rd, bit, or a baseline such as sac or svea."""
    preset: Literal["fast", "paper"] = "fast"
    """Where the settings that you leave out come from."""
    protocol: Literal["deployment", "papers"] = "deployment"
    """deployment uses all that a simulator offers; papers, one look and nothing but its pixels."""
    label: str = ""
    """The name of this run's row in a report."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The same seed on the same machine gives the same policy."""
    steps: Count = Field(16_000, ge=1)
    """Actions taken, over all environments."""
    envs: int = Field(8, ge=1, le=256)
    """Environments that step side by side."""
    cores: int = Field(0, ge=0)
    """The most cores to use; 0 is all."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the learner runs."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the convolutions in training; auto takes bfloat16 where the hardware gains from it."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Use torch.compile; auto does on CUDA."""
    checkpoint_every_s: float = Field(45.0, gt=0)
    """Time between checkpoints."""

    @field_validator("task")
    @classmethod
    def _spell_task(cls, task: str) -> str:
        if task.startswith(GYM_PREFIX):
            if task.count(":") > 1:  # settings come from files, which must cause no import
                raise ValueError("an id cannot name a module; use --task gym:ID --import MODULE")
            return task
        spellings = {name.replace("_", "-"): name for name in TASKS}
        if (name := spellings.get(task.replace("_", "-"))) is None:
            raise ValueError(f"the tasks are {', '.join(TASKS)} and gym:ID")
        return name

    @property
    def in_cell(self) -> bool:
        """Whether this is a task for the arm, and not a benchmark task."""
        return self.task in CELL_TASKS

    @property
    def gym_id(self) -> str | None:
        return self.task.removeprefix(GYM_PREFIX) if self.task.startswith(GYM_PREFIX) else None


class WorldSettings(Group):
    """Your own cell, or your own Gymnasium environment."""

    robot: str | None = None
    """Your arm's URDF or MJCF file; a Franka Panda without it."""
    tool_frame: str | None = None
    """Its link, body or site that carries the tool, such as tool0."""
    base_frame: str | None = None
    """The link that places are measured from; the URDF's root, but for `world`, without it."""
    scene: dict[str, JsonValue] = {}
    """A YAML file with your table, workspace, goal and camera."""
    gym_arguments: Mapping = {}
    """For gymnasium.make, such as '{max_episode_steps: 200}'."""
    gym_camera: str | None = None
    """A camera in a MuJoCo environment's model, in place of its usual view."""


class ScoreSettings(Group):
    """How the policy is chosen and measured."""

    validate_every: Count = Field(2_000, ge=1)
    """Steps between scores on the validation look."""
    validate_after_share: float = Field(0.85, ge=0, le=1)
    """Share of the run that passes before the first validation."""
    validation_episodes: int = Field(40, ge=0)
    """Episodes in each validation; 0 turns validation off."""
    keep: Literal["best", "last"] = "best"
    """Export the weights with the best validation return, or the final ones."""
    test_looks: Names = Field(("unseen",), min_length=1)
    """The looks of the closing measurement, with commas between them."""
    test_episodes: int = Field(200, ge=1)
    """Episodes on each of them."""
    test_every: Count = Field(0, ge=0)
    """Steps between earlier tests, which draw curves and choose nothing; 0 is none."""
    video_episodes: int = Field(3, ge=0)
    """Episodes in the closing video; 0 is no video."""


class ViewSettings(Group):
    """What the learner sees."""

    look: str = "random"
    """The look to train in. Test looks cannot be trained in."""
    videos: str | None = None
    """A folder of clips for the benchmark's video looks; stand-ins without it."""
    action_repeat: int = Field(1, ge=1, le=100)
    """Simulator steps for each action of a benchmark or gym task."""
    paired: bool = True
    """Draw each state again in a new appearance, and use that as the augmented view."""
    near_start_share: float = Field(0.0, ge=0, le=1)
    """Share of training episodes that start close to the goal. Test episodes never do."""
    training_episode_steps: int = Field(0, ge=0)
    """End training episodes this early, to see more starts and goals; 0 lets them run."""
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
    strong_augmentation: Literal["overlay_or_convolution", "spd"] = "overlay_or_convolution"
    """spd: convolution, greyscale, cutout or colour jitter."""
    overlay_probability: float = Field(0.5, ge=0, le=1)
    """Chance that a batch's strong augmentation is overlay, not random convolution."""
    overlays: str | None = None
    """A folder of pictures to overlay, such as Places365; procedural ones without it."""
    overlay_slide_px: float = Field(0.0, ge=0)
    """The overlay moves up to this far from frame to frame of a stack, as in SimGRL."""
    strong_share: float = Field(0.06, ge=0, le=1)
    """Share of paired views that also get the strong augmentation. Unpaired views all do."""


class NetworkSettings(Group):
    """The networks."""

    encoder: Literal["keypoint", "small", "paper"] = "keypoint"
    """keypoint: finds points on the arm and goal; small: strided convolutions; paper: its CNN."""
    encoder_layers: int = Field(3, ge=3)
    """Convolutions of the small and of the paper's encoder."""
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
    """Share of SAC's pictures that are the augmented view."""
    augmented_targets: bool = False
    """The same for the next pictures, from which the critics' targets come."""
    discount: float = Field(0.9, ge=0, lt=1)
    """Gamma."""
    reward_scale: float = Field(1.0, gt=0)
    """The critics learn rewards times this. A step's reward should then span about 1."""
    return_steps: int = Field(1, ge=1)
    """Rewards in a target before the critics' own estimate takes over."""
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
    normalised_losses: bool = True
    """Compare unit vectors in the losses of T2RD and BiT, and not raw ones."""
    ema_rate: float = Field(0.05, gt=0, le=1)
    """Rho, of the target branch of T2RD, BiT and SODA; 1 is no EMA."""


_OF_CELL = ("robot", "tool_frame", "base_frame", "scene")


class Settings(
    Variation, BaselineSettings, BitSettings, T2rdSettings, AuxiliarySettings, SacSettings,
    NetworkSettings, ViewSettings, ScoreSettings, WorldSettings, RunSettings,
):  # fmt: skip
    """One flat name space, shared by the flags and by YAML files."""

    @model_validator(mode="after")
    def _check_task(self) -> Settings:
        looks = looks_of(self.task)
        if self.look not in looks.training:
            raise ValueError(f"{self.task} trains in one of the looks {', '.join(looks.training)}")
        if unknown := [look for look in self.test_looks if look not in looks.every]:
            raise ValueError(
                f"{self.task} has no look {unknown[0]!r}, only {', '.join(looks.every)}"
            )
        if not self.gym_id and (self.gym_arguments or self.gym_camera):
            raise ValueError("gym_arguments and gym_camera are for gym:ID tasks")
        if self.gym_id and self.videos:
            raise ValueError("videos is for the benchmark tasks")
        if not self.robot and (self.tool_frame or self.base_frame):
            raise ValueError("tool_frame and base_frame need robot, the file of your arm")
        if self.in_cell:
            if self.videos or self.action_repeat > 1:
                raise ValueError("videos and action_repeat are for the benchmark tasks")
            return self
        of_cell = {"the keypoint encoder": self.encoder == "keypoint"} | self.variation
        of_cell |= self.model_dump(include={"paired", "proprio", "near_start_share", *_OF_CELL})
        if not self.gym_id:
            of_cell = {"protocol deployment": self.protocol == "deployment"} | of_cell
            of_cell["learning from the true state"] = self._needs_labels
        if used := [name for name, value in of_cell.items() if value]:
            raise ValueError(f"{used[0]} is only for reach and peg")
        return self

    @model_validator(mode="after")
    def _check_combinations(self) -> Settings:
        finds_keypoints = self.encoder == "keypoint"
        if self.crop_px and not 16 <= self.crop_px <= self.image_size_px:
            raise ValueError("crop_px must be 0, or from 16 up to image_size_px")
        if self.crop_px not in (0, self.image_size_px) and self.shift_px:
            raise ValueError("crop and shift do the same job; set crop_px or shift_px to 0")
        if self.encoder == "paper" and self.window_px < (least_px := 4 * self.encoder_layers - 1):
            raise ValueError(f"the paper's encoder needs a picture of at least {least_px} px")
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
        own = "proprio" if self.in_cell else "action_repeat"
        world = self.model_dump(include=set(WorldSettings.model_fields)) | {"gym_id": self.gym_id}
        given = {name: value for name, value in world.items() if value}
        return self.model_dump(include={"image_size_px", "frames", own}) | given

    @property
    def training_env(self) -> dict[str, Any]:
        own = self.look_env(self.look)
        if self.in_cell:
            own |= self.model_dump(include={"paired", "near_start_share"})
            own |= {"labels": self._needs_labels, "variation": self.variation}
        elif self.gym_id:
            own["labels"] = self._needs_labels
        if self.training_episode_steps:
            own["max_episode_steps"] = self.training_episode_steps
        return self.policy_env | own

    @property
    def validation_env(self) -> dict[str, Any]:
        """Only the cell has looks to spare, so elsewhere it is the training look."""
        if self.in_cell:
            return {"look": "validation", "variation": self.variation}
        return self.look_env(self.look)

    def look_env(self, look: str) -> dict[str, Any]:
        return {"look": look} | ({"videos": self.videos} if self.videos else {})

    def uses_stand_in(self, look: str) -> bool:
        return look in VIDEO_LOOKS and not self.videos

    @property
    def _needs_labels(self) -> bool:
        reads_them = self.critic_input == "state" or self.encoder == "keypoint"
        return reads_them or bool(self.offset_weight)


GROUPS = (
    RunSettings, WorldSettings, ScoreSettings, ViewSettings, NetworkSettings, SacSettings,
    AuxiliarySettings, T2rdSettings, BitSettings, BaselineSettings, Variation,
)  # fmt: skip
# These change where and how fast a run goes and how it is watched, but not what it learns.
INCIDENTAL = frozenset({
    "label", "cores", "device", "precision", "compile", "checkpoint_every_s", "test_every",
    "test_episodes", "test_looks", "video_episodes",
})  # fmt: skip
PATHS = ("robot", "overlays", "videos", "pieg_weights")
