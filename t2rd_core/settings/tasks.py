"""The settings of each kind of task: the arm's cell, the benchmark, and gym:ID."""

from __future__ import annotations

from pydantic import Field, JsonValue

from t2rd_core.settings.groups import Group, Mapping
from t2rd_core.settings.privileged_sac import PRETRAINED_PX


class TaskSettings(Group):
    """The images and episodes of any task."""

    look: str = "random"
    """The look to train in. Test looks are not allowed here."""
    image_size_px: int = Field(PRETRAINED_PX, ge=16, le=256)
    """The side of the policy's square image."""
    frames: int = Field(1, ge=1, le=8)
    """The number of consecutive images that the policy sees at once. One is enough for the default
    delay."""
    training_episode_steps: int = Field(0, ge=0)
    """Training episodes end after this many steps, to show more starts and goals. With 0, they run
    to their usual end."""


class CellSettings(Group):
    """The arm and its cell."""

    needs = {"world": ("cell",)}

    robot: str | None = None
    """A built-in arm (`panda`, `so101` or `ur5e`), or your arm's URDF or MJCF file. The default is
    the Panda. Expand a xacro file first."""
    tool_frame: str | None = None
    """The link, body or site that carries the tool, such as tool0. Five or more revolute or
    prismatic joints must move it."""
    base_frame: str | None = None
    """The link from which positions are measured, with z up. The default is a URDF's root, or the
    link fixed to it if the root is `world`, or an MJCF's world."""
    scene: dict[str, JsonValue] = {}
    """A scene file with your table, workspace, goal and camera. A settings file may also hold the
    scene's keys here directly."""
    drawing: int = Field(2, ge=1, le=2)
    """The version of the cell's graphics. Only older runs use 1."""
    tolerant: bool = True
    """Insert measures heights with the wrist camera. Pick measures its object's size, and ignores
    what lies in the bowl. Only older runs have it off."""
    paired: bool = True
    """Render each state again in a new appearance, and use that image as the augmented view."""
    plain_episodes: bool = False
    """Act and learn in the plain look, and randomise the appearance only in the paired view."""
    backdrop: bool = False
    """With plain_episodes, give the table, the floor and the walls one colour, from which the arm
    and the goal stand out."""
    nominal_share: float = Field(0.0, ge=0, lt=1)
    """The share of training episodes with no delay, and no camera error but the look's own."""
    textures: str | None = None
    """A folder of your own photos, such as photos of your lab, to mix into the random textures."""
    texture_share: float = Field(0.5, gt=0, le=1)
    """The share of the tables, floors and walls that show one of those photos."""
    near_start_share: float = Field(0.0, ge=0, le=1)
    """The share of training episodes that start close to the goal. Test episodes never do. In
    reach, their disc lies anywhere in the workspace that the camera shows well."""
    any_camera_share: float = Field(0.0, ge=0, le=1)
    """The share of the free poses that are seen from anywhere around the table, so that the
    fine-tuned encoder still serves other cameras. It does not suit peg."""
    impact_cost: float = Field(0.0, ge=0)
    """This is subtracted from a training step's reward if a contact in that step reaches 30 N.
    A peg that is low and not lined up with its box costs up to a fifth of it."""
    proprio: bool = False
    """Give the policy the tool's position as well as the image. The node then needs an arm."""


class BenchmarkSettings(Group):
    """The settings of benchmark tasks."""

    needs = {"world": ("benchmark", "gym")}

    videos: str | None = None
    """A folder of clips for the benchmark's video looks. Without it, stand-in clips are used."""
    action_repeat: int = Field(1, ge=1, le=100)
    """The number of simulator steps for each action of a benchmark or Gymnasium task."""


class GymSettings(Group):
    """The settings of your own Gymnasium environment."""

    needs = {"world": ("gym",)}

    gym_arguments: Mapping = {}
    """The keywords for gymnasium.make, such as `{max_episode_steps: 200}`."""
    gym_camera: str | None = None
    """A camera in a MuJoCo environment's model, to use in place of its usual view."""
