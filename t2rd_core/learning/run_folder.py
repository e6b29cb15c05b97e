"""A run's folder: its lock, settings, metrics and checkpoint."""

from __future__ import annotations

import json
import pickle
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from t2rd_core.config import read_config, resolve, to_yaml
from t2rd_core.errors import InputError
from t2rd_core.files import replacing
from t2rd_core.settings import Settings

CHECKPOINT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self.config = self.path / "config.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.metrics = self.path / "metrics.jsonl"
        self.policy = self.path / "policy.onnx"
        self.video = self.path / "video.mp4"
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
        return resolve(read_config(self.config))

    def write_settings(self, settings: Settings) -> None:
        with replacing(self.config) as file:
            file.write(to_yaml(settings).encode())

    def save(self, state: dict[str, Any]) -> None:
        with replacing(self.checkpoint) as file:
            try:
                torch.save({"format_version": CHECKPOINT_VERSION, **state}, file)
            except RuntimeError as error:
                # torch buries the error of a failed write under one of its own.
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise

    def load(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        try:
            state = torch.load(self.checkpoint, "cpu", weights_only=True, mmap=True)
            version = state["format_version"]
        except (RuntimeError, OSError, pickle.UnpicklingError, KeyError, TypeError, IndexError):
            raise InputError(f"{self.checkpoint} is damaged or is not a T2RD checkpoint") from None
        if version != CHECKPOINT_VERSION:
            raise InputError(
                f"{self.checkpoint} has format version {version}, and this T2RD reads "
                f"{CHECKPOINT_VERSION}; upgrade T2RD"
            )
        return state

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
