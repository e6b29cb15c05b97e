"""A run's folder: its lock, settings, metrics, checkpoint and scores."""

from __future__ import annotations

import errno
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from t2rd_core.errors import InputError
from t2rd_core.evaluation import Score
from t2rd_core.files import has_content, refuse_lfs_pointer, replacing, user_path, write_whole
from t2rd_core.migrations import CHECKPOINT, SCORES
from t2rd_core.settings.catalogue import DRAWN_ARM_FILE
from t2rd_core.settings.resolve import read_run_settings, to_yaml
from t2rd_core.settings.schema import Settings

_RECORDS = TypeAdapter(list[dict[str, float]])


@dataclass(frozen=True)
class Scores:
    """A finished run's final evaluation, by look."""

    steps: int
    elapsed_s: float
    exported: dict[str, Score]
    adapted: dict[str, Score]  # only of a method that goes on learning at test time


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = user_path(path)
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.metrics = self.path / "metrics.jsonl"
        self.policy = self.path / "policy.onnx"
        self.scores = self.path / "scores.json"
        self.video = self.path / "video.mp4"
        self.arm = self.path / "arm.yaml"
        self.drawn_arm = self.path / DRAWN_ARM_FILE
        self._outdated = self.path / ".scores-outdated"
        self._lock = FileLock(self.path / ".lock", timeout=0)

    def claim(self, resume: bool) -> FileLock:
        """Lock the folder. The system frees the lock when the process ends, however it does."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; give --out a folder")
        if not resume and not self.config.exists() and self._holds_files():
            raise InputError(f"{self.path} is not empty; choose another --out")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another run is using {self.path}; choose another --out") from None
        if refusal := self._refusal(resume):
            self._lock.release()
            raise InputError(refusal)
        return self._lock

    def read_settings(self) -> Settings:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {self.config.name}")
        return read_run_settings(self.config)

    def write_settings(self, settings: Settings) -> None:
        """The scores of an earlier ending stay on disk, but count no more."""
        if self.scores.exists():
            self._outdated.touch()
        write_whole(self.config, to_yaml(settings))

    def write_scores(self, scores: Scores) -> None:
        write_whole(self.scores, json.dumps(SCORES.stamped(asdict(scores)), indent=1))
        self._outdated.unlink(missing_ok=True)

    def read_scores(self) -> Scores | None:
        """None until the run has finished."""
        if not self.scores.exists() or self._outdated.exists():
            return None
        with _reading(self.scores, "is damaged; remove it and resume the run"):
            fields = SCORES.upgraded(json.loads(self.scores.read_bytes()), self.scores)
            if not _can_be(scores := TypeAdapter(Scores).validate_python(fields)):
                raise ValueError
            return scores

    def read_metrics(self) -> list[dict[str, float]]:
        """Without a last line that is still being written."""
        with _reading(self.metrics, "is damaged"):
            lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
            records = [json.loads(line) for line in lines]
            if not all(
                "step" in record for record in _RECORDS.validate_python(records, strict=True)
            ):
                raise ValueError
            return records

    def save(self, state: dict[str, Any]) -> None:
        import torch  # slow to import, and sweeps and reports need none

        with replacing(self.checkpoint) as file:
            try:
                torch.save(CHECKPOINT.stamped(state), file)
            except RuntimeError as error:
                # torch buries the error of a failed write under one of its own.
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise

    def load(self) -> dict[str, Any] | None:
        import torch

        if not self.checkpoint.exists():
            return None
        refuse_lfs_pointer(self.checkpoint)
        with _reading(self.checkpoint, "is damaged or is not a T2RD checkpoint"):
            # torch writes a checksum for each tensor, but reads none.
            with zipfile.ZipFile(self.checkpoint) as archive:
                if archive.testzip() is not None:
                    raise ValueError
            state = torch.load(self.checkpoint, "cpu", weights_only=True, mmap=True)
            settings = self.read_settings().model_dump()  # a migration may need them
            return CHECKPOINT.upgraded(state | {"settings": settings}, self.checkpoint)

    def load_existing(self) -> dict[str, Any]:
        if (saved := self.load()) is None:
            raise InputError(f"{self.path} has no checkpoint yet")
        return saved

    def _refusal(self, resume: bool) -> str | None:
        if not resume and self.config.exists():
            return f"{self.path} holds an earlier run; add --resume or change --out"
        if not self.checkpoint.exists() and (has_content(self.policy) or self.scores.exists()):
            return (
                f"{self.checkpoint} is gone, so this run would start again and replace its policy; "
                f"put it back, or train anew with --config {self.config} and another --out"
            )
        return None

    def _holds_files(self) -> bool:
        return self.path.is_dir() and any(not p.name.startswith(".") for p in self.path.iterdir())


def _can_be(scores: Scores) -> bool:
    return bool(scores.exported) and all(
        0 < score.episodes < 2**32
        and math.isfinite(score.mean_return)
        and 0 <= (score.success_rate or 0) <= 1
        for score in (*scores.exported.values(), *scores.adapted.values())
    )


@contextmanager
def _reading(path: Path, problem: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # json, zipfile, pickle and torch each fail in several ways
        raise InputError(f"{path} {problem}") from None


class MetricsLog:
    """Writes each record as a line of JSON and as TensorBoard scalars."""

    def __init__(self, folder: RunFolder, kept_bytes: int, step: int) -> None:
        """Records made after the checkpoint are dropped: that part of the run happens again."""
        from torch.utils.tensorboard import SummaryWriter  # slow to import; `export` needs none

        self._file = folder.metrics.open("ab", buffering=0)
        self._file.truncate(min(kept_bytes, self.size_bytes))
        self._curves = SummaryWriter(str(folder.path / "tensorboard"), purge_step=step + 1)

    @property
    def size_bytes(self) -> int:
        return self._file.seek(0, 2)

    def write(self, step: int, values: dict[str, float]) -> None:
        line = json.dumps({"step": step, **values}).encode() + b"\n"
        if self._file.write(line) < len(line):  # half a line must not get into a checkpoint's count
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._file.name)
        for name, value in values.items():
            self._curves.add_scalar(name, value, step)

    def close(self) -> None:
        self._file.close()
        self._curves.close()
