"""The commands as Python functions.

`train` and `evaluate` run their command as a process of its own. Simulators are spawned processes,
which would run an unguarded script again, and training sets torch's threads and seed. This way
neither touches the caller, whichever thread it is on.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from t2rd_core.errors import ERROR_PREFIX, CheckFailed, InputError, Interrupted
from t2rd_core.files import user_path
from t2rd_core.processes import STOP_WITH_PARENT

if TYPE_CHECKING:
    from t2rd_core.evaluation import Score

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished training. It can stand wherever the path of a run or of a policy can."""

    path: Path
    policy: Path
    scores: dict[str, Score]  # the final evaluation, by look
    task_file: Path | None = None  # the user's own task, which `evaluate` loads again
    imports: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    task: Place | None = None,
    *,
    method: Place | None = None,
    out: Place | None = None,
    config: Place | None = None,
    resume: bool = False,
    imports: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """As `t2rd-train`, with every setting as a keyword. `task` and `method` may be a FILE.py."""
    from t2rd_core.settings.resolve import laid_over, read_config
    from t2rd_core.yaml_text import dump_yaml

    given = laid_over(read_config(Path(config)) if config else {}, _plain(settings))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "settings.yaml")
        file.write_text(dump_yaml(given))
        flags = _flags(task=task, method=method, out=out, config=file, resume=resume)
        result = _call("train", flags, imports)
    policy = Path(result["policy"]).absolute()
    scores = {look: _score(fields) for look, fields in result["exported"].items()}
    own_task = user_path(task).absolute() if task and str(task).endswith(".py") else None
    return Run(policy.parent, policy, scores, own_task, tuple(_several(imports)))


def evaluate(
    policy: Place,
    *,
    look: str | None = None,
    episodes: int = 100,
    seed: int = 0,
    errors: Mapping[str, float] | None = None,
    task: Place | None = None,
    imports: Sequence[str] = (),
    **options: Any,
) -> Score:
    """As `t2rd eval`, with its other flags as keywords, such as `scene` or `as_node`."""
    if isinstance(policy, Run):
        task, imports = task or policy.task_file, imports or policy.imports
    with _scene_as_file(options) as given:
        flags = _flags(look=look, episodes=episodes, seed=seed, task=task, **given)
        flags += [f"--error={factor}={size}" for factor, size in (errors or {}).items()]
        return _score(_call("eval", [*flags, "--", os.fspath(policy)], imports))


def align(policy: Place, **options: Any) -> dict[str, Any]:
    """As `t2rd align`, with its flags as keywords. It returns what `--json` prints."""
    from t2rd.workflows import align as workflow

    return workflow.align(workflow.AlignOptions.checked(_given(policy, options), "align"), _say)


def calibrate(recording: Place | None = None, *, out: Place, **options: Any) -> dict[str, Any]:
    """As `t2rd calibrate`, with its flags as keywords. It returns what `--json` prints."""
    from t2rd.workflows import calibrate as workflow

    given = _plain({"recording": recording, "out": out} | options)
    return workflow.calibrate(workflow.CalibrateOptions.checked(given, "calibrate"), _say)


def adapt(policy: Place, recording: Place, *, out: Place, **options: Any) -> dict[str, Any]:
    """As `t2rd adapt`, with its flags as keywords. It returns what `--json` prints."""
    from t2rd.workflows import adapt as workflow

    given = _given(policy, {"recording": recording, "out": out} | options)
    return workflow.adapt(workflow.AdaptOptions.checked(given, "adapt"), _say)


def tolerance(policy: Place, **options: Any) -> dict[str, Any]:
    """As `t2rd tolerance`, with its flags as keywords. It returns what `--json` prints.

    It spawns simulators, so a script must call it under `if __name__ == "__main__":`.
    """
    from t2rd.workflows import tolerance as workflow

    with _scene_as_file(_given(policy, options)) as given:
        return workflow.tolerance(workflow.ToleranceOptions.checked(given, "tolerance"), _say)


@contextmanager
def _scene_as_file(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As in `train`, a scene may be a mapping, whose paths start from the current folder."""
    if not isinstance(scene := options.get("scene"), Mapping):
        yield options
        return
    from t2rd_core.settings.scene import load_scene

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scene.yaml")
        file.write_text(load_scene(_plain(dict(scene))).to_yaml())
        yield options | {"scene": str(file)}


def _call(command: str, arguments: list[str], imports: Sequence[str]) -> dict[str, Any]:
    """Progress is passed on to `sys.stderr`, which is where a notebook looks for it."""
    flags = ["--json", *(f"--import={module}" for module in _several(imports))]
    line_up = [sys.executable, "-m", "t2rd_cli", command, *flags, *arguments]
    environment = (
        os.environ | STOP_WITH_PARENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    )
    message = line = ""
    with (
        tempfile.TemporaryFile("w+") as stdout,
        subprocess.Popen(
            line_up,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                if line.startswith(ERROR_PREFIX):
                    message = line.removeprefix(ERROR_PREFIX)
                else:
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()  # a training saves itself
            sys.stderr.writelines(process.stderr or ())
            raise
        if status := process.wait():
            error = {2: InputError, 130: Interrupted}.get(status, CheckFailed)
            raise error((message or f"{command} ended with status {status}: {line}").strip())
        stdout.seek(0)
        *printed, result = stdout.readlines()  # the user's own code may print too
    sys.stdout.writelines(printed)
    return json.loads(result)


def _flags(**options: Any) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, given in options.items()
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None and value is not False
    ]


def _several(values: Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else values


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """With lists, numbers and text in place of NumPy's values and of paths."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.loads(json.dumps(values, default=convert))


def _given(policy: Place, options: dict[str, Any]) -> dict[str, Any]:
    own_task = {"task": policy.task_file} if isinstance(policy, Run) else {}
    return _plain({"policy": policy} | own_task | options)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _score(fields: dict[str, Any]) -> Score:
    from pydantic import TypeAdapter

    from t2rd_core.evaluation import Score

    return TypeAdapter(Score).validate_python(fields)
