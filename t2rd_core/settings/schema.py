"""A run's settings: its own two groups, and the tree in which they meet all the others."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_type_hints

from pydantic import AfterValidator, Field, create_model
from pydantic.fields import FieldInfo

from t2rd_core.settings import methods, privileged_sac
from t2rd_core.settings.catalogue import (
    DAGGER,
    GYM_PREFIX,
    TASKS,
    VIDEO_LOOKS,
    is_cell_task,
    is_own_task,
)
from t2rd_core.settings.groups import MAX_EPISODES, Count, Group, Mapping, Names
from t2rd_core.settings.method_registry import is_own_method
from t2rd_core.settings.privileged_sac import (
    GENTLE_RATE_SHARE,
    NOTHING,
    PRETRAINED_CHANNELS,
    SHIPPED,
)
from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.sac import (
    AugmentationSettings,
    NetworkSettings,
    PixelSettings,
    SacSettings,
    UpdateSettings,
)
from t2rd_core.settings.tasks import BenchmarkSettings, CellSettings, GymSettings, TaskSettings

# These change where and how fast a run goes and how it is watched, but not what it learns.
INCIDENTAL = frozenset({
    "label", "cores", "device", "precision", "compile", "checkpoint_every_s", "test_every",
    "test_episodes", "test_looks", "video_episodes",
})  # fmt: skip
PATHS = ("robot", "textures", "overlays", "videos", "pieg_weights")
OF_OWN_CELL = ("robot", "tool_frame", "base_frame", "scene")


def _spell_task(task: str) -> str:
    if task.startswith(GYM_PREFIX):
        if task.count(":") > 1:  # settings come from files, which must cause no import
            raise ValueError("an id cannot name a module; use --task gym:ID --import MODULE")
        return task
    if is_own_task(task):
        return Path(task).name
    spellings = {name.replace("_", "-"): name for name in TASKS}
    if (name := spellings.get(task.replace("_", "-"))) is None:
        raise ValueError(f"the tasks are {', '.join(TASKS)}, gym:ID and FILE.py")
    return name


def _spell_method(method: str) -> str:
    return Path(method).name if is_own_method(method) else method


class RunSettings(Group):
    """What to train, for how long, and on what hardware."""

    task: Annotated[str, AfterValidator(_spell_task)] = "reach"
    """The task: reach, peg, insert, pick, a benchmark task such as cartpole-swingup, gym:ID, or
    your own FILE.py."""
    method: Annotated[str, AfterValidator(_spell_method)] = "t2rd"
    """The method: t2rd, bit, a baseline such as sac or svea, dagger, or your own FILE.py. Insert
    and pick use dagger unless you choose another."""
    method_settings: Mapping = {}
    """The settings that your own method adds. Each is also a flag and a key of its own."""
    preset: Literal["fast", "thorough", "paper"] = "fast"
    """The source of the settings that you leave out. The preset fast takes minutes on a CPU,
    thorough takes up to two hours, and paper needs a GPU."""
    protocol: Literal["deployment", "pixels", "papers"] = "deployment"
    """What training may use. With deployment it is all that a simulator offers, with pixels it is
    the same without labels, and with papers it is the images and rewards of one look."""
    learner: Literal["pixel_sac", "privileged_sac", "dagger"] = "privileged_sac"
    """What the policy learns from: images and rewards (pixel_sac), the simulator's labels as well
    (privileged_sac), or a scripted expert (dagger). The protocol and the task choose it unless you
    do."""
    label: str = ""
    """The name of this run's row in a report. The default is the method's name."""
    seed: int = Field(0, ge=0, lt=2**32)
    """The random seed. On one machine's CPU with the same number of cores, a seed gives the same
    policy every time."""
    steps: Count = Field(8_000, ge=1, le=10**10)
    """The number of actions to take, summed over all environments."""
    max_minutes: float = Field(0.0, ge=0)
    """Learning ends after this long even if steps are left, and its schedule then follows the
    clock. The learner also updates while it waits for the simulators. With 0, there is no limit."""
    envs: int = Field(8, ge=1, le=256)
    """The number of environments that step side by side."""
    cores: int = Field(0, ge=0)
    """The largest number of CPU cores to use. With 0, all are used."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the learner runs. With auto, it uses CUDA if that works."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of the convolutions in training. With auto, it is bfloat16 where that is
    faster."""
    compile: Literal["auto", "always", "never"] = "auto"
    """Whether to use torch.compile, which auto does on CUDA. On a CPU it needs a C++ compiler."""
    checkpoint_every_s: float = Field(45.0, gt=0)
    """The time between checkpoints."""

    @property
    def world(self) -> str:
        if self.task.startswith(GYM_PREFIX):
            return "gym"
        return "cell" if is_cell_task(self.task) else "benchmark"


class ScoreSettings(Group):
    """How the policy is chosen and measured."""

    validate_every: Count = Field(1_000, ge=1)
    """The number of steps between scores on the validation look."""
    validate_after_share: float = Field(0.85, ge=0, le=1)
    """The share of the run that passes before the first validation."""
    validation_episodes: int = Field(24, ge=0, le=MAX_EPISODES)
    """The number of episodes in each validation. With 0, there is no validation."""
    keep: Literal["best", "last"] = "best"
    """Which weights to export: those with the best validation return, or the last ones."""
    test_looks: Names = Field(("unseen",), min_length=1)
    """The looks of the final evaluation, with commas between them."""
    test_episodes: int = Field(200, ge=1, le=MAX_EPISODES)
    """The number of episodes on each test look."""
    test_every: Count = Field(0, ge=0)
    """The number of steps between tests during training, which only draw curves and never choose
    weights. With 0, there are none."""
    video_episodes: int = Field(3, ge=0, le=1000)
    """The number of episodes in the closing video. With 0, there is no video."""


@dataclass(frozen=True)
class Settings:
    """Every group holds values, whether or not this run reads them.

    Flags, files and users' methods know a setting by its flat name, so `settings.discount` is
    `settings.sac.discount`, and the `model_` members are those of the flat model.
    """

    run: RunSettings
    episodes: TaskSettings
    cell: CellSettings
    gym: GymSettings
    benchmark: BenchmarkSettings
    score: ScoreSettings
    network: NetworkSettings
    updates: UpdateSettings
    sac: SacSettings
    augmentation: AugmentationSettings
    pixel: PixelSettings
    labels: privileged_sac.LabelSettings
    keypoints: privileged_sac.KeypointSettings
    privileged: privileged_sac.PrivilegedSettings
    dagger: privileged_sac.DaggerSettings
    target_branch: methods.TargetBranchSettings
    t2rd: methods.T2rdSettings
    bit: methods.BitSettings
    tlda: methods.TldaSettings
    pieg: methods.PiegSettings
    sgqn: methods.SgqnSettings
    trp: methods.TrpSettings
    randomisation: Variation

    model_fields: ClassVar[dict[str, FieldInfo]]

    @classmethod
    def checked(cls, values: dict[str, Any], source: str) -> Settings:
        """Builds the settings from flat names, and checks each value on its own."""
        flat = dict(_Flat.checked(values, source))
        groups = {
            name: group.model_construct(**{key: flat[key] for key in group.model_fields})
            for name, group in GROUPS.items()
        }
        return cls(**groups)

    def model_dump(self, **options: Any) -> dict[str, Any]:
        dumps = (getattr(self, name).model_dump(**options) for name in GROUPS)
        return {key: value for dump in dumps for key, value in dump.items()}

    def model_copy(self, update: dict[str, Any]) -> Settings:
        return self.checked(self.model_dump() | update, "settings")

    def __getattr__(self, name: str) -> Any:
        if name not in _GROUP_OF:
            raise AttributeError(f"there is no setting {name!r}")
        return getattr(getattr(self, _GROUP_OF[name]), name)

    @property
    def in_cell(self) -> bool:
        return self.run.world == "cell"

    @property
    def gym_id(self) -> str | None:
        return self.run.task.removeprefix(GYM_PREFIX) if self.run.world == "gym" else None

    @property
    def imitates(self) -> bool:
        return self.run.learner == DAGGER

    @property
    def uses_labels(self) -> bool:
        return self.run.learner != "pixel_sac"

    @property
    def distils(self) -> bool:
        return bool(self.t2rd.distil_share) and not self.uses_labels

    @property
    def destyles(self) -> bool:
        has_plain_views = self.in_cell and self.cell.plain_episodes
        is_wanted = self.run.method == "t2rd" and self.t2rd.destyling_weight > 0
        return is_wanted and self.distils and has_plain_views

    @property
    def learns_status(self) -> bool:
        """Whether a policy with no labels learns to tell that it is lost, or has arrived."""
        has_hidden_views = self.in_cell and self.cell.paired and self.t2rd.hidden_share > 0
        return self.run.method == "t2rd" and self.distils and has_hidden_views

    @property
    def window_px(self) -> int:
        return self.network.crop_px or self.episodes.image_size_px

    @property
    def teaches_detector(self) -> bool:
        return bool(self.labels.keypoint_weight) and self.network.keypoint_network == "unet"

    @property
    def works_in_metres(self) -> bool:
        is_taught = self.run.learner == "privileged_sac" and self.teaches_detector
        return self.privileged.in_metres and is_taught

    @property
    def reads_tool_height(self) -> bool:
        """SAC's updates can give the encoder no more than images, unless they reuse its output."""
        return self.works_in_metres and self.labels.stored_features

    @property
    def starts_pretrained(self) -> bool:
        """Whoever asks for other channels than the shipped encoder's trains from nothing."""
        weights, channels = self.keypoints.pretrained, self.network.encoder_channels
        fits = weights != SHIPPED or channels == PRETRAINED_CHANNELS
        return self.teaches_detector and weights != NOTHING and fits

    @property
    def looks_in_mirror(self) -> bool:
        """The exported policy does. Only the pretraining has mirror images, so that must last."""
        is_gentle = self.privileged.pretrained_rate_share <= GENTLE_RATE_SHARE
        is_kept = self.keypoints.freeze_encoder or (self.works_in_metres and is_gentle)
        return self.starts_pretrained and is_kept

    @property
    def policy_env(self) -> dict[str, Any]:
        """What an environment needs in order to observe what the policy takes."""
        own = {"proprio", "drawing", "tolerant"} if self.in_cell else {"action_repeat"}
        world = self.model_dump(include={*OF_OWN_CELL, *GymSettings.model_fields})
        given = {name: value for name, value in (world | {"gym_id": self.gym_id}).items() if value}
        return self.model_dump(include={"image_size_px", "frames", *own}) | given

    @property
    def training_env(self) -> dict[str, Any]:
        """The training environment's keywords, apart from the labels that the learner asks for."""
        own = self.look_env(self.episodes.look)
        if self.in_cell:
            own |= self.cell.model_dump(exclude={*OF_OWN_CELL})
            own |= {"variation": self.randomisation.model_dump(), "for_imitation": self.imitates}
        if self.learns_status:
            own["hidden_share"] = self.t2rd.hidden_share
        if steps := self.episodes.training_episode_steps:
            own["max_episode_steps"] = steps
        return self.policy_env | own

    @property
    def validation_env(self) -> dict[str, Any]:
        """Only the cell has looks to spare, so elsewhere it is the training look."""
        if self.in_cell:
            return {"look": "validation", "variation": self.randomisation.model_dump()}
        return self.look_env(self.episodes.look)

    def look_env(self, look: str) -> dict[str, Any]:
        return {"look": look} | ({"videos": self.benchmark.videos} if self.benchmark.videos else {})

    def uses_stand_in(self, look: str) -> bool:
        return look in VIDEO_LOOKS and not self.benchmark.videos


GROUPS = {name: kind for name, kind in get_type_hints(Settings).items() if name != "model_fields"}
_GROUP_OF = {key: name for name, group in GROUPS.items() for key in group.model_fields}
Settings.model_fields = {key: GROUPS[name].model_fields[key] for key, name in _GROUP_OF.items()}
_FIELDS: dict[str, Any] = {key: (x.annotation, x) for key, x in Settings.model_fields.items()}
_Flat = create_model("_Flat", __base__=Group, **_FIELDS)
