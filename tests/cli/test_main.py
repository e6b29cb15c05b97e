import json
import os
import re
import signal

import pytest

from t2rd_cli.commands import evaluate
from t2rd_cli.main import main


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
