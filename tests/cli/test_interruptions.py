"""One run goes through every mishap in turn, and is finished in the end."""

import multiprocessing
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import psutil
import torch
from runs import T2RD, TINY, full_disk, has_ended, metrics, t2rd_here, wait_for

from t2rd_cli.main import main
from t2rd_core.runtime.policy import Policy
from t2rd_core.training.run_folder import RunFolder

LONG = ["--steps", "100000", "--replay-capacity", "2000", "--checkpoint-every-s", "0.3"]


def saved_steps(folder):
    """It is asked many times a second, and so reads each checkpoint only once."""
    checkpoint = RunFolder(folder).checkpoint
    return steps_in(folder, checkpoint.stat().st_mtime_ns) if checkpoint.exists() else 0


@cache
def steps_in(folder, saved_ns):
    return RunFolder(folder).load()["steps"]


@contextmanager
def training(folder, *flags):
    """Yields the process once it has saved new steps, and then checks that it leaves no child."""
    start = max(saved_steps(folder), 60)
    command = [*T2RD, "train", "--out", str(folder), *flags]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        wait_for(lambda: saved_steps(folder) > start or process.poll() is not None)
        children = process.children()
        yield process
        wait_for(lambda: all(has_ended(child) for child in children))
    finally:
        if process.poll() is None:
            process.kill()
        process.communicate()


def ending(process):
    text = process.communicate(timeout=60)[1]
    assert "Traceback" not in text
    return process.returncode, text


def kill_a_simulator(folder, after_steps):
    try:
        wait_for(lambda: saved_steps(folder) > after_steps)
    finally:  # or the run would go on
        multiprocessing.active_children()[0].kill()


def test_a_run_survives_every_kind_of_interruption(tmp_path, capsys):
    with training(tmp_path, *TINY, *LONG) as process:
        assert main(["train", "--out", str(tmp_path), "--resume"]) == 2
        assert "another run is using" in capsys.readouterr().err
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        status, text = ending(process)
    assert status == 130 and f"saved up to step {saved_steps(tmp_path)}" in text

    with training(tmp_path, "--resume") as process:
        process.terminate()
        assert ending(process)[0] == 130

    with training(tmp_path, "--resume") as process:
        process.kill()

    resume = ["train", "--out", tmp_path, "--resume"]
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill_a_simulator, tmp_path, saved_steps(tmp_path))
        text = t2rd_here(*resume, status=1).stderr
        killed.result()
    assert "simulator process died" in text and "--resume" in text
    assert not multiprocessing.active_children()

    before = saved_steps(tmp_path)
    with full_disk((tmp_path / "checkpoint.pt").stat().st_size // 2):
        assert "--resume" in t2rd_here(*resume, status=1).stderr
    assert saved_steps(tmp_path) == before
    assert not list(tmp_path.glob("*.partial*"))

    t2rd_here(*resume, "--steps", before + 50, "--checkpoint-every-s", 60)
    saved, steps = RunFolder(tmp_path).load(), [record["step"] for record in metrics(tmp_path)]
    assert steps == sorted(steps) and steps[-1] >= before + 50
    assert 2 * saved["replay"]["added"] >= saved["steps"]  # the replay came along every time
    assert Policy(tmp_path).info.results["unseen"]["episodes"] == 2


def test_a_diverging_run_ends_with_a_message_and_its_last_good_checkpoint(tmp_path):
    diverging = ["--checkpoint-every-s", "0.001", "--learning-rate", "1e30"]
    done = t2rd_here("train", "--out", tmp_path, *TINY, *LONG[:4], *diverging, status=1)
    assert "is not finite" in done.stderr
    saved = RunFolder(tmp_path).load()
    assert saved["steps"] > 0
    assert all(torch.isfinite(weight).all() for weight in saved["learner"]["weights"].values())
