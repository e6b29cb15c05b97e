import json
import os
import re
import signal

import pytest

from t2rd_cli.commands import evaluate
from t2rd_cli.main import COMMANDS, main


@pytest.mark.parametrize("command", [[], ["train"]])
def test_version(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--version"])
    assert re.fullmatch(r"t2rd \d+\.\d+\.\d+\n", capsys.readouterr().out)


def test_json_may_come_before_the_command_and_nothing_else_may(capsys):
    assert main(["--json", "sweep", "fast-controls", "--dry-run"]) == 0
    assert len(json.loads(capsys.readouterr().out)["runs"]) == 2
    assert main(["--dry-run", "eval"]) == 2
    assert "the command comes first" in capsys.readouterr().err


def test_sigterm_ends_any_command_as_ctrl_c_does(monkeypatch):
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(evaluate, "run", lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert main(["eval", "reach"]) == 130
    assert signal.getsignal(signal.SIGTERM) == before


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "train"])
def test_every_flag_is_explained_in_a_sentence(capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    entries = re.split(r"\n  (?=--)", capsys.readouterr().out.strip())[1:]
    assert len(entries) > 2 and all(re.search(r"  [A-Z].*\.$", entry) for entry in entries)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("adapt reach bag --out new --steps 20001", "less than or equal to 20000"),
        ("adapt reach bag --out new --episodes 100001", "less than or equal to 100000"),
        ("adapt reach bag --out new --no-t2rd-losses --steps 2e4", "there is no bag"),
        ("eval reach --episodes 1,000", "such as 1000"),
        ("eval reach --episode 5", "did you mean --episodes"),
        ("replay reach bag --device tpu", "one of auto, cpu, cuda"),
        ("tolerance reach --factors delay_s delay", "factors is 'delay'"),
        ("sweep fast-controls --gpus nan", "gpus is 'nan'"),
        ("preview --seed -1", "seed is -1,"),
    ],
)
def test_a_wrong_option_is_named(capsys, arguments, message):
    assert main(arguments.split()) == 2
    captured = capsys.readouterr()
    assert message in captured.err and not captured.out
