"""The settings and the defaults of each kind of task: the arm's cell, the benchmark, and gym:ID."""

from __future__ import annotations

from pydantic import Field, JsonValue

from t2rd_core.settings.catalogue import (
    BENCHMARK_REPEATS,
    DISTRACTOR_LOOKS,
    DMC_GB_LOOKS,
    FIXED_TEST_LOOKS,
    GYM_LOOKS,
    TABLE_LOOKS,
    is_cell_task,
)
from t2rd_core.settings.groups import Choices, Group, Mapping, Values, gym_id_of

_SIM_TO_REAL = {
    "camera_shift_m": 0.06,
    "camera_tilt_deg": 6.0,
    "camera_roll_deg": 3.0,
    "fov_error_deg": 2.0,
    "wrist_shift_m": 0.015,
    "wrist_tilt_deg": 3.0,
    "exposure_stops": 0.6,
    "white_balance": 0.15,
    "blur_px": 0.9,
    "noise_levels": 5.0,
    "light_tilt_deg": 60.0,
    "shadow_share": 0.15,
    "arm_shade": 0.4,
    "goal_shade": 0.2,
    "clutter": 4,
    "tone_curve": 0.5,
    "soft_shadow": 0.5,
    "highlights": 0.6,
    "arm_finish": 0.2,
    "attachments": 5,
    "dull_share": 0.35,
    "look_alikes": 3,
    "goal_cover": 0.4,
    "delay_s": 0.2,
    "speed_error": 0.25,
    "lag_s": 0.08,
}
# A bracket holds a camera closer to its place than a tripod, and more would put it in the hand.
_ON_THE_WRIST = {"camera_shift_m": 0.025}
_IN_ONE_LOOK = {"paired": False, "validation_episodes": 0, "keep": "last", "test_episodes": 30}
_FAST_LONG_EPISODES = {
    "steps": 28_000,
    "envs": 4,
    "learning_rate": 2e-3,
    "discount": 0.97,
    "updates_per_step": 1.0,
    "warmup_steps": 1000,
    "replay_capacity": 100_000,
    "initial_temperature": 0.1,
    "test_episodes": 10,
}
_THOROUGH_LONG_EPISODES = {
    "steps": 32_000,
    "overlay_slide_px": 1.5,
    "overlay_bars": 40,
    "paste_share": 0.8,
    "paste_margin_levels": 80.0,
}
SPD_AGENT = {
    "encoder_layers": 4,
    "mu_size": 50,
    "hidden_size": 256,
    "replay_capacity": 100_000,
    "encoder_target_rate": 0.01,
}
# Its usual view is from 2.5 m away, where nothing shows how far off the floating goal is.
_FETCH_REACH = {"gym_camera": "external_camera_0", "frames": 1, "reward_scale": 10.0}
_FAST_FETCH_REACH = {
    "discount": 0.7,
    "return_steps": 1,
    "envs": 8,
    "test_episodes": 200,
    "steps": 32_000,
    "training_episode_steps": 10,
    "auxiliary_every": 8,
    "auxiliary_batch_size": 32,
    "initial_temperature": 0.02,
}


class TaskSettings(Group):
    """Any task."""

    look: str = "random"
    """The look to train in. Test looks cannot be trained in."""
    image_size_px: int = Field(48, ge=16, le=256)
    """Side of the policy's picture."""
    frames: int = Field(1, ge=1, le=8)
    """Pictures in the policy's stack."""
    training_episode_steps: int = Field(0, ge=0)
    """End training episodes this early, to see more starts and goals; 0 lets them run."""


class CellSettings(Group):
    """The arm and its cell."""

    robot: str | None = None
    """Your arm's URDF or MJCF file; a Franka Panda without it."""
    tool_frame: str | None = None
    """Its link, body or site that carries the tool, such as tool0."""
    base_frame: str | None = None
    """The link that places are measured from; the URDF's root, but for `world`, without it."""
    scene: dict[str, JsonValue] = {}
    """A YAML file with your table, workspace, goal and camera."""
    drawing: int = Field(2, ge=1, le=2)
    """How the cell is drawn; 1 is as in T2RD 0.1."""
    paired: bool = True
    """Draw each state again in a new appearance, and use that as the augmented view."""
    plain_episodes: bool = False
    """Act and learn in the plain look, and leave all styling to the paired view."""
    nominal_share: float = Field(0.0, ge=0, lt=1)
    """Share of training episodes with no delay, and no camera error but the look's own."""
    textures: str | None = None
    """A folder of your own photos, such as of your lab, to mix into the random textures."""
    texture_share: float = Field(0.5, gt=0, le=1)
    """Share of the tables, floors and walls that show one of those photos."""
    near_start_share: float = Field(0.0, ge=0, le=1)
    """Share of training episodes that start close to the goal. Test episodes never do."""
    impact_cost: float = Field(0.0, ge=0)
    """Taken off a training step's reward if a contact within it peaks at 30 N or more."""
    proprio: bool = False
    """Give the policy the tool's position as well."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        if choices.protocol == "papers":
            tables = TABLE_LOOKS if choices.preset == "thorough" else FIXED_TEST_LOOKS
            return _IN_ONE_LOOK | {"look": "plain", "test_looks": ("plain", *tables)}
        on_wrist = choices.scene.get("camera_on_wrist")
        return _SIM_TO_REAL | (_ON_THE_WRIST if on_wrist else {})


class BenchmarkSettings(Group):
    """The benchmark tasks."""

    videos: str | None = None
    """A folder of clips for the benchmark's video looks; stand-ins without it."""
    action_repeat: int = Field(1, ge=1, le=100)
    """Simulator steps for each action of a benchmark or gym task."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        values = _outside_the_cell(choices) | {"look": "train", "test_looks": DMC_GB_LOOKS}
        repeat = BENCHMARK_REPEATS[choices.task]
        if (look := choices.look) in DISTRACTOR_LOOKS:
            in_the_wild = look.replace("simple_distractor", "natural_video")
            repeat, values["test_looks"] = 2, list(dict.fromkeys((look, in_the_wild)))
            values["strong_augmentation"] = "spd"
            if choices.preset == "paper":
                values |= SPD_AGENT | {"test_every": 5_000, "test_episodes": 10}
        return values | {"action_repeat": repeat, "trp_horizon": 200 // repeat}


class GymSettings(Group):
    """Your own Gymnasium environment."""

    gym_arguments: Mapping = {}
    """For gymnasium.make, such as '{max_episode_steps: 200}'."""
    gym_camera: str | None = None
    """A camera in a MuJoCo environment's model, in place of its usual view."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        fast, deploys = choices.preset != "paper", choices.protocol == "deployment"
        values = _outside_the_cell(choices)
        values |= {"look": GYM_LOOKS.training[0], "test_looks": GYM_LOOKS.every}
        values |= {"image_size_px": 48, "updates_per_step": 0.5} if fast else {}
        values |= {"critic_input": "state"} if deploys else {}
        if (gym_id_of(choices.task) or "").startswith("FetchReach"):
            values |= _FETCH_REACH | (_FAST_FETCH_REACH if fast else {})
            values |= {"offset_weight": 5.0} if deploys else {}
        return values


def task_settings(task: str) -> type[Group]:
    if is_cell_task(task):
        return CellSettings
    return GymSettings if gym_id_of(task) else BenchmarkSettings


def _outside_the_cell(choices: Choices) -> Values:
    of_preset: dict[str, Values] = {
        "fast": _FAST_LONG_EPISODES,
        "thorough": _FAST_LONG_EPISODES | _THOROUGH_LONG_EPISODES,
        "paper": {"auxiliary_batch_size": 128},
    }
    return _IN_ONE_LOOK | {"frames": 3} | of_preset[choices.preset]
