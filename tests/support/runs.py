"""The real commands, as processes or in this one."""

import json
import resource
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO

import psutil

from t2rd_cli.main import main

T2RD = [sys.executable, "-m", "t2rd_cli"]
TINY = (
    "--device cpu --envs 2 --warmup-steps 60 --image-size-px 16 --encoder-channels 8 "
    "--batch-size 8 --auxiliary-batch-size 4 --test-episodes 2 --validation-episodes 0 "
    "--video-episodes 0"
).split()


def t2rd(*arguments, status=0, **options):
    command = [*T2RD, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def t2rd_here(*arguments, status=0):
    """As `t2rd`, but in this process. A training is then spared ten seconds of imports."""
    with redirect_stdout(StringIO()) as stdout, redirect_stderr(StringIO()) as stderr:
        returned = main(list(map(str, arguments)))
    assert returned == status, stderr.getvalue()
    return subprocess.CompletedProcess(arguments, returned, stdout.getvalue(), stderr.getvalue())


@contextmanager
def full_disk(room_bytes=100):
    """Writes fail past this size of a file, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, timeout_s=120):
    deadline_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
