"""The settings of each kind of task: the arm's cell, the benchmark, and gym:ID."""

from __future__ import annotations

from pydantic import Field, JsonValue

from t2rd_core.settings.groups import Group, Mapping
from t2rd_core.settings.privileged_sac import PRETRAINED_PX


class TaskSettings(Group):
    """Any task."""

    look: str = "random"
    """The look to train in. Test looks cannot be trained in."""
    image_size_px: int = Field(PRETRAINED_PX, ge=16, le=256)
    """The side of the policy's image."""
    frames: int = Field(1, ge=1, le=8)
    """The images in the policy's stack."""
    training_episode_steps: int = Field(0, ge=0)
    """End training episodes this early, to see more starts and goals; 0 lets them run."""


class CellSettings(Group):
    """The arm and its cell."""

    needs = {"world": ("cell",)}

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
    """The share of training episodes with no delay, and no camera error but the look's own."""
    textures: str | None = None
    """A folder of your own photos, such as of your lab, to mix into the random textures."""
    texture_share: float = Field(0.5, gt=0, le=1)
    """The share of the tables, floors and walls that show one of those photos."""
    near_start_share: float = Field(0.0, ge=0, le=1)
    """The share of training episodes that start close to the goal. Test episodes never do."""
    impact_cost: float = Field(0.0, ge=0)
    """Taken off a training step's reward if a contact within it peaks at 30 N or more."""
    proprio: bool = False
    """Give the policy the tool's position as well."""


class BenchmarkSettings(Group):
    """The benchmark tasks."""

    needs = {"world": ("benchmark", "gym")}

    videos: str | None = None
    """A folder of clips for the benchmark's video looks; stand-ins without it."""
    action_repeat: int = Field(1, ge=1, le=100)
    """Simulator steps for each action of a benchmark or gym task."""


class GymSettings(Group):
    """Your own Gymnasium environment."""

    needs = {"world": ("gym",)}

    gym_arguments: Mapping = {}
    """The keywords for gymnasium.make, such as '{max_episode_steps: 200}'."""
    gym_camera: str | None = None
    """A camera in a MuJoCo environment's model, in place of its usual view."""
