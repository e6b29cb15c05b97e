"""Runs a sweep's trainings, each as a process of its own, here or on a Ray cluster."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from t2rd_core.cores import usable_cores
from t2rd_core.errors import InputError
from t2rd_core.files import user_path, write_whole
from t2rd_core.processes import STOP_WITH_PARENT
from t2rd_core.settings.resolve import (
    check_files,
    check_resumable,
    check_warm_up,
    laid_over,
    resolve,
    to_yaml,
)
from t2rd_core.settings.schema import PATHS
from t2rd_core.studies.sweep_file import PlannedRun
from t2rd_core.training.run_folder import RunFolder

_STOP_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["finished", "skipped", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class Job:
    """One training. Its settings and its log lie beside its folder."""

    name: str
    folder: Path
    train_module: tuple[str, ...]  # what follows `python -m`

    @property
    def config(self) -> Path:
        return self.folder.with_suffix(".yaml")

    def run(self, stop: threading.Event | None = None) -> Outcome:
        """Whatever ends this early, the training gets the time to save itself."""
        if not self.config.exists():
            return Outcome(self.name, "failed", f"this node cannot see {self.config}; share it")
        command = [sys.executable, "-m", *self.train_module]
        command += ["--config", str(self.config), "--out", str(self.folder)]
        command += ["--resume"] if RunFolder(self.folder).config.exists() else []
        log, stop = self.folder.with_suffix(".log"), stop or threading.Event()
        with log.open("ab") as file:
            # In its own session, a Ctrl-C reaches it once, from us, and not twice.
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                start_new_session=True,
                env=os.environ | STOP_WITH_PARENT,
            )
        try:
            while process.poll() is None and not stop.wait(0.2):
                pass
        finally:
            process.terminate()
            try:
                process.wait(_STOP_TIMEOUT_S)
            finally:
                process.kill()
                process.communicate()
        if process.returncode == 0:
            return Outcome(self.name, "finished")
        last_line = log.read_text(errors="replace").rstrip().rpartition("\n")[2]
        return Outcome(self.name, "failed", f"{last_line} (status {process.returncode}, {log})")


def check_runs(runs: list[PlannedRun], out: Path, source: Path) -> None:
    """Raises now what a training would raise hours into the sweep."""
    by_files = {str(r.settings.model_dump(include={"method", *PATHS})): r.settings for r in runs}
    for settings in by_files.values():
        check_files(settings)
    for run in runs:
        if not (out / run.name).exists():
            check_warm_up(run.settings, f"{source}, {run.settings.label}")


def sweep(
    runs: list[PlannedRun],
    out: Path,
    train_module: tuple[str, ...],
    at_once: int | None = None,
    ray_address: str | None = None,
    gpus: float = 0,
) -> Generator[Outcome, None, None]:
    """Yields each run's outcome as it becomes known. By default, each core here takes a run."""
    cores = max(run.settings.cores for run in runs)
    at_once = min(len(runs), at_once or max(1, usable_cores() // (cores or 1)))
    cores = cores or (1 if ray_address else max(1, usable_cores() // at_once))
    jobs = []
    for run in runs:
        run = replace(run, settings=run.settings.model_copy(update={"cores": cores}))
        job = Job(run.name, user_path(out).absolute() / run.name, train_module + run.flags)
        try:
            run = _as_begun(run, RunFolder(job.folder))
            if is_finished(run, RunFolder(job.folder)):
                yield Outcome(run.name, "skipped")
                continue
        except InputError as error:
            yield Outcome(run.name, "failed", str(error))
            continue
        write_whole(job.config, to_yaml(run.settings))
        jobs.append(job)
    yield from (
        run_on_ray(jobs, ray_address, cores, gpus) if ray_address else run_here(jobs, at_once)
    )


def _as_begun(run: PlannedRun, folder: RunFolder) -> PlannedRun:
    """A run that an earlier T2RD began keeps the defaults of its day."""
    if not folder.config.exists():
        return run
    stored = folder.read_settings()
    has_lens = ["camera_fov_deg" in settings.scene for settings in (stored, run.settings)]
    is_alike = stored.drawing == run.settings.drawing and has_lens[0] == has_lens[1]
    if is_alike and not stored.scene.get("guess_mesh_unit"):
        return run
    values = laid_over(stored.model_dump(), run.given) | {"cores": run.settings.cores}
    return replace(run, settings=resolve(values))


def is_finished(run: PlannedRun, folder: RunFolder) -> bool:
    """Raises if the folder holds a different run, which is never taken for this one."""
    if not folder.config.exists():
        return False
    stored, wanted, scores = folder.read_settings(), run.settings, folder.read_scores()
    check_resumable(stored, wanted)
    if stored.steps > wanted.steps:
        raise InputError(f"this run has {stored.steps} steps, not {wanted.steps}; change --out")
    measured = ("steps", "test_looks", "test_episodes", "videos")
    return scores is not None and all(getattr(stored, k) == getattr(wanted, k) for k in measured)


def run_here(jobs: list[Job], at_once: int) -> Iterator[Outcome]:
    stop = threading.Event()
    with ThreadPoolExecutor(at_once) as pool:
        try:
            futures = [pool.submit(job.run, stop) for job in jobs]
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()


def run_on_ray(jobs: list[Job], address: str, cores: int, gpus: float) -> Iterator[Outcome]:
    """Every node needs T2RD installed, and the sweep's folder at the same path."""
    try:
        import ray
    except ModuleNotFoundError:
        raise InputError("--ray needs Ray; run `pip install '.[ray]'` in T2RD") from None
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot reach Ray at {address} ({error}); try `ray status`") from None
    pending = {}
    try:
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(o.get("CPU", 0) >= cores and o.get("GPU", 0) >= gpus for o in offers):
            raise InputError(f"no node has {cores} cores and {gpus:g} GPUs for a run")
        # Ray retries the run of a node that died on another, where it resumes.
        remote = ray.remote(num_cpus=cores, num_gpus=gpus)(_run_job)
        pending = {remote.remote(job): job for job in jobs}
        while pending:
            (done,), _ = ray.wait(list(pending))
            job = pending.pop(done)
            try:
                yield ray.get(done)
            except ray.exceptions.RayError as error:
                yield Outcome(job.name, "failed", str(error).strip().rpartition("\n")[2])
    finally:
        for reference in pending:
            ray.cancel(reference)
        if pending:
            ray.wait(list(pending), num_returns=len(pending), timeout=_STOP_TIMEOUT_S)
        ray.shutdown()


def _run_job(job: Job) -> Outcome:
    return job.run()
