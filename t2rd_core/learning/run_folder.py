"""A run's folder: its lock, settings, metrics, checkpoint and scores."""

from __future__ import annotations

import json
import pickle
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from t2rd_core.catalogue import DRAWN_ARM_FILE
from t2rd_core.config import read_config, resolve, to_yaml
from t2rd_core.errors import InputError
from t2rd_core.evaluation import Score
from t2rd_core.files import replacing
from t2rd_core.migrations import CHECKPOINT, SCORES
from t2rd_core.settings import Settings

CHECKPOINT_VERSION = CHECKPOINT.version
SCORES_VERSION = SCORES.version


@dataclass(frozen=True)
class Scores:
    """A finished run's final evaluation, by look."""

    steps: int
    elapsed_s: float
    exported: dict[str, Score]
    adapted: dict[str, Score]  # only of a method that goes on learning at test time


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.metrics = self.path / "metrics.jsonl"
        self.policy = self.path / "policy.onnx"
        self.scores = self.path / "scores.json"
        self.video = self.path / "video.mp4"
        self.arm = self.path / "arm.yaml"
        self.drawn_arm = self.path / DRAWN_ARM_FILE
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
        if not resume and self.config.exists():
            self._lock.release()
            raise InputError(f"{self.path} holds an earlier run; add --resume or change --out")
        return self._lock

    def read_settings(self) -> Settings:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {self.config.name}")
        return resolve(read_config(self.config), str(self.config))

    def write_settings(self, settings: Settings) -> None:
        with replacing(self.config) as file:
            file.write(to_yaml(settings).encode())

    def write_scores(self, scores: Scores) -> None:
        with replacing(self.scores) as file:
            file.write(json.dumps(SCORES.stamped(asdict(scores)), indent=1).encode())

    def read_scores(self) -> Scores | None:
        """None until the run has finished."""
        if not self.scores.exists():
            return None
        try:
            fields = SCORES.upgraded(json.loads(self.scores.read_bytes()), self.scores)
            return TypeAdapter(Scores).validate_python(fields)
        except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
            raise InputError(f"{self.scores} is damaged; remove it and resume the run") from None

    def read_metrics(self) -> list[dict[str, float]]:
        """Without a last line that is still being written."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        try:
            return [json.loads(line) for line in lines]
        except ValueError:
            raise InputError(f"{self.metrics} is damaged") from None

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
        try:
            state = torch.load(self.checkpoint, "cpu", weights_only=True, mmap=True)
            return CHECKPOINT.upgraded(state, self.checkpoint)
        except (RuntimeError, OSError, pickle.UnpicklingError, KeyError, TypeError, IndexError):
            raise InputError(f"{self.checkpoint} is damaged or is not a T2RD checkpoint") from None

    def load_existing(self) -> dict[str, Any]:
        if (saved := self.load()) is None:
            raise InputError(f"{self.path} has no checkpoint yet")
        return saved

    def _holds_files(self) -> bool:
        return self.path.is_dir() and any(not p.name.startswith(".") for p in self.path.iterdir())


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
        self._file.write(json.dumps({"step": step, **values}).encode() + b"\n")
        for name, value in values.items():
            self._curves.add_scalar(name, value, step)

    def close(self) -> None:
        self._file.close()
        self._curves.close()
