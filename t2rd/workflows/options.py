"""What the options of every command are made of. Each is both a flag and a keyword."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, ConfigDict, Field

from t2rd_core.files import user_path
from t2rd_core.validation import CheckedSettings

MAX_SEED = 2**32 - 1

Report = dict[str, Any]
Say = Callable[[str], None]  # is told of progress and warnings
UserPath = Annotated[Path, AfterValidator(user_path)]  # a shell leaves the ~ of --out=~/runs


def option(
    description: str,
    default: Any = None,
    metavar: str | tuple[str, ...] | None = None,
    *,
    flag: str | None = None,
    nargs: int | str | None = None,
    **limits: Any,
) -> Any:
    """A field, whose `default` is `...` if it must be given. `limits` are those of pydantic."""
    as_flag: dict[str, Any] = {"metavar": metavar, "flag": flag, "nargs": nargs}
    return Field(default, description=description, json_schema_extra=as_flag, **limits)


def one_of(*choices: str) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"it should be one of {', '.join(choices)}")
        return value

    return AfterValidator(check)


class CommandOptions(CheckedSettings):
    """The base of every command's options. The flag of a list may be repeated."""

    model_config = ConfigDict(str_strip_whitespace=False)  # a file's name may end in a space
    positional: ClassVar[tuple[str, ...]] = ()


class OwnTask(CommandOptions):
    task: str | None = option(
        "The file of your own task, if the policy was trained on one.", None, "FILE.py"
    )


class OwnCode(OwnTask):
    """Code is named by an option and never by a setting, so that no file can cause it to run."""

    method: str | None = option(
        "The file of your own method, if the run used one.", None, "FILE.py"
    )

    def load_method(self) -> None:
        if self.method:
            from t2rd_core.settings.method_registry import load_method

            load_method(self.method)


class Imports(CommandOptions):
    imports: list[str] = option(
        "A Python module to import, because it registers a gym:ID task.",
        [],
        "MODULE",
        flag="--import",
    )


class PolicyOptions(OwnTask):
    positional: ClassVar[tuple[str, ...]] = ("policy",)
    policy: str = option("A policy file, a run folder, or a shipped policy such as reach.", ...)
    robot: str | None = option(
        "The URDF or MJCF file of the policy's arm, if it has moved since training.", None, "FILE"
    )

    def sources(self, policy_path: Path) -> dict[str, Any]:
        """Where `rebuild_env` finds what the policy file lacks, such as the arm's meshes."""
        sources = {"robot": self.robot, "task_file": self.task, "folder": policy_path.parent}
        return {name: value for name, value in sources.items() if value}
