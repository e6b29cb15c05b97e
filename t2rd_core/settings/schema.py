"""A run's own settings, and the flat name space in which they meet every other group's."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from t2rd_core.settings import sac
from t2rd_core.settings.catalogue import (
    DAGGER,
    GYM_PREFIX,
    TASKS,
    VIDEO_LOOKS,
    is_cell_task,
    is_own_task,
    looks_of,
)
from t2rd_core.settings.groups import MAX_EPISODES, Count, Group, Mapping, Names, gym_id_of
from t2rd_core.settings.method_registry import is_own_method
from t2rd_core.settings.methods import BaselineSettings, BitSettings, DaggerSettings, T2rdSettings
from t2rd_core.settings.pixel_sac import PixelSettings
from t2rd_core.settings.privileged_sac import (
    NOTHING,
    PRETRAINED_CHANNELS,
    SHIPPED,
    PrivilegedSettings,
)
from t2rd_core.settings.randomisation import Variation
from t2rd_core.settings.tasks import BenchmarkSettings, CellSettings, GymSettings, TaskSettings


class RunSettings(Group):
    """What to train, for how long, and on what hardware."""

    task: str = "reach"
    """reach, peg, insert, pick, a benchmark such as cartpole-swingup, gym:ID, or your FILE.py."""
    method: str = "t2rd"
    """t2rd, bit, a baseline such as sac or svea, or your FILE.py; insert and pick take dagger."""
    method_settings: Mapping = {}
    """Those that your own method adds. Each is also a flag and a key of its own."""
    preset: Literal["fast", "thorough", "paper"] = "fast"
    """Where the settings that you leave out come from: minutes, up to an hour, or days."""
    protocol: Literal["deployment", "pixels", "papers"] = "deployment"
    """deployment: all that a simulator offers; pixels: the same but no labels; papers: one look."""
    label: str = ""
    """The name of this run's row in a report."""
    seed: int = Field(0, ge=0, lt=2**32)
    """On one CPU machine with the same cores, a seed repeats its policy."""
    steps: Count = Field(16_000, ge=1, le=10**10)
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
        if is_own_task(task):
            return Path(task).name
        spellings = {name.replace("_", "-"): name for name in TASKS}
        if (name := spellings.get(task.replace("_", "-"))) is None:
            raise ValueError(f"the tasks are {', '.join(TASKS)}, gym:ID and FILE.py")
        return name

    @field_validator("method")
    @classmethod
    def _name_method(cls, method: str) -> str:
        return Path(method).name if is_own_method(method) else method

    @property
    def in_cell(self) -> bool:
        """Whether this is a task for the arm, and not a benchmark task."""
        return is_cell_task(self.task)

    @property
    def gym_id(self) -> str | None:
        return gym_id_of(self.task)


class WorldSettings(GymSettings, CellSettings):
    """Your own cell, or your own Gymnasium environment."""


class ScoreSettings(Group):
    """How the policy is chosen and measured."""

    validate_every: Count = Field(2_000, ge=1)
    """Steps between scores on the validation look."""
    validate_after_share: float = Field(0.85, ge=0, le=1)
    """Share of the run that passes before the first validation."""
    validation_episodes: int = Field(40, ge=0, le=MAX_EPISODES)
    """Episodes in each validation; 0 turns validation off."""
    keep: Literal["best", "last"] = "best"
    """Export the weights with the best validation return, or the final ones."""
    test_looks: Names = Field(("unseen",), min_length=1)
    """The looks of the final evaluation, with commas between them."""
    test_episodes: int = Field(200, ge=1, le=MAX_EPISODES)
    """Episodes on each of them."""
    test_every: Count = Field(0, ge=0)
    """Steps between earlier tests, which draw curves and choose nothing; 0 is none."""
    video_episodes: int = Field(3, ge=0, le=1000)
    """Episodes in the closing video; 0 is no video."""


_OF_CELL = ("robot", "tool_frame", "base_frame", "scene")


class Settings(
    Variation, DaggerSettings, BaselineSettings, BitSettings, T2rdSettings, PixelSettings,
    PrivilegedSettings, sac.AuxiliarySettings, sac.SacSettings, sac.NetworkSettings,
    sac.ViewSettings, ScoreSettings, BenchmarkSettings, WorldSettings, TaskSettings, RunSettings,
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
        of_cell: dict[str, Any] = {
            "protocol pixels": self.protocol == "pixels",
            "textures": self.textures,
            "the keypoint encoder": self.encoder == "keypoint",
        }
        of_cell |= self.variation
        of_cell |= self.model_dump(include={"paired", "proprio", "near_start_share", *_OF_CELL})
        if not self.gym_id:
            of_cell = {"protocol deployment": self.protocol == "deployment"} | of_cell
            of_cell["learning from the true state"] = self._needs_labels
        if used := [name for name, value in of_cell.items() if value]:
            raise ValueError(f"{used[0]} is only for the arm's tasks")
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
        if self.protocol == "pixels" and self._needs_labels:
            raise ValueError("protocol pixels uses no labels and no keypoints; use deployment")
        if self.plain_episodes and not self.paired:
            raise ValueError("plain_episodes needs paired, or nothing would be randomised")
        if self.textures and self.look != "random":
            raise ValueError("textures are mixed into the random look; one look takes overlays")
        if self.per_frame_layers >= self.encoder_layers:
            raise ValueError("per_frame_layers must be fewer than encoder_layers")
        if self.replay_capacity < 4 * self.envs * (self.frames + 1):
            raise ValueError("replay_capacity is too small for this many envs and frames")
        return self

    @model_validator(mode="after")
    def _check_imitation(self) -> Settings:
        needs = {
            "a task for the arm, the deployment protocol and the unet": self.teaches_detector,
            "proprio": self.proprio,
            "one frame and no crop": self.frames == 1 and self.window_px == self.image_size_px,
            "a pose_batch_size above 0": self.pose_batch_size,
        }
        if self.imitates and (lacking := [words for words, met in needs.items() if not met]):
            raise ValueError(f"{DAGGER} needs {lacking[0]}")
        return self

    @property
    def imitates(self) -> bool:
        return self.method == DAGGER

    @property
    def window_px(self) -> int:
        return self.crop_px or self.image_size_px

    @property
    def variation(self) -> dict[str, float]:
        return self.model_dump(include=set(Variation.model_fields))

    @property
    def policy_env(self) -> dict[str, Any]:
        """What an environment needs in order to observe what the policy takes."""
        own = {"proprio", "drawing"} if self.in_cell else {"action_repeat"}
        world = self.model_dump(include={*_OF_CELL, *GymSettings.model_fields})
        world["gym_id"] = self.gym_id
        given = {name: value for name, value in world.items() if value}
        return self.model_dump(include={"image_size_px", "frames", *own}) | given

    @property
    def training_env(self) -> dict[str, Any]:
        own = self.look_env(self.look)
        if self.in_cell:
            own |= self.model_dump(include={"paired", "near_start_share", "impact_cost"})
            own |= {"variation": self.variation}
            own |= {"for_imitation": True} if self.imitates else {}
            own |= {"plain_episodes": True} if self.plain_episodes else {}
            own |= {"nominal_share": self.nominal_share} if self.nominal_share else {}
            own |= self.model_dump(include={"textures", "texture_share"}) if self.textures else {}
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
    def teaches_detector(self) -> bool:
        return bool(self.keypoint_weight) and self.keypoint_network == "unet"

    @property
    def starts_pretrained(self) -> bool:
        """Whoever asks for other channels than the shipped encoder's trains from nothing."""
        fits = self.pretrained != SHIPPED or self.encoder_channels == PRETRAINED_CHANNELS
        return self.teaches_detector and self.pretrained != NOTHING and fits

    @property
    def learner(self) -> str:
        return DAGGER if self.imitates else "privileged_sac" if self.uses_labels else "pixel_sac"

    @property
    def _needs_labels(self) -> bool:
        return self.uses_labels or self.encoder == "keypoint"


GROUPS = (
    RunSettings, TaskSettings, WorldSettings, BenchmarkSettings, ScoreSettings, sac.ViewSettings,
    sac.NetworkSettings, sac.SacSettings, sac.AuxiliarySettings, PrivilegedSettings, PixelSettings,
    T2rdSettings, BitSettings, BaselineSettings, DaggerSettings, Variation,
)  # fmt: skip
# These change where and how fast a run goes and how it is watched, but not what it learns.
INCIDENTAL = frozenset({
    "label", "cores", "device", "precision", "compile", "checkpoint_every_s", "test_every",
    "test_episodes", "test_looks", "video_episodes",
})  # fmt: skip
PATHS = ("robot", "textures", "overlays", "videos", "pieg_weights")
