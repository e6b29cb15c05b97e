"""The names of the tasks and of their looks, which settings are checked against."""

from __future__ import annotations

from typing import NamedTuple

from t2rd_core.errors import InputError

# The one registry of the cell's tasks: t2rd_sim/tasks/NAME.py has the class, and t2rd/CLASS-v0 is
# its Gymnasium id.
CELL_TASK_CLASSES = {"reach": "Reach", "peg": "PegInBox", "insert": "Insert", "pick": "Pick"}
CELL_TASKS = tuple(CELL_TASK_CLASSES)  # those that a run trains
PICK_ANY = "pick-any"  # its networks are pretrained for every cell
CELL_TASK_CLASSES[PICK_ANY] = "PickAny"
DAGGER = "dagger"  # the one method that is no variant of SAC
DRAWN_ARM_FILE = "drawn_arm.npz"  # in the folder of a run with the user's own arm
# dm_control's domain and task, with the action repeat that the papers use.
BENCHMARK_REPEATS = {
    "walker-walk": 4,
    "walker-stand": 4,
    "ball_in_cup-catch": 4,
    "finger-spin": 2,
    "cartpole-swingup": 8,
    "reacher-easy": 4,
    "cheetah-run": 4,
    "hopper-hop": 4,
}
TASKS = (*CELL_TASKS, *BENCHMARK_REPEATS)
GYM_PREFIX = "gym:"  # of a task that is anyone's Gymnasium environment

FIXED_TEST_LOOKS = ("test1", "test2", "test3", "test4")
TABLE_LOOKS = ("table1", "table2", "table3", "table4")
DMC_GB_LOOKS = ("train", "color_easy", "color_hard", "video_easy", "video_hard")
DISTRACTOR_LOOKS = (
    "simple_distractor",
    "simple_distractor_color",
    "natural_video",
    "natural_video_color",
)
VIDEO_LOOKS = ("video_easy", "video_hard", "natural_video", "natural_video_color")


class Looks(NamedTuple):
    training: tuple[str, ...]
    held_out: tuple[str, ...]

    @property
    def every(self) -> tuple[str, ...]:
        return self.training + self.held_out

    def check(self, look: str) -> None:
        if look not in self.every:
            raise InputError(f"unknown look {look!r}; choose from {', '.join(self.every)}")


CELL_LOOKS = Looks(("plain", "random"), ("validation", "unseen", *FIXED_TEST_LOOKS, *TABLE_LOOKS))
BENCHMARK_LOOKS = Looks((DMC_GB_LOOKS[0], *DISTRACTOR_LOOKS), DMC_GB_LOOKS[1:])
GYM_LOOKS = Looks(("own",), ())


def is_own_task(task: str) -> bool:
    """The user's own task for the cell goes by the name of its file, such as push.py."""
    return task.endswith(".py") and not task.startswith(GYM_PREFIX)


def is_cell_task(task: str) -> bool:
    """Whether it is a task for the arm, and neither a benchmark's nor a gym:ID."""
    return task in CELL_TASKS or is_own_task(task)


def looks_of(task: str) -> Looks:
    if task.startswith(GYM_PREFIX):
        return GYM_LOOKS
    return CELL_LOOKS if is_cell_task(task) else BENCHMARK_LOOKS
