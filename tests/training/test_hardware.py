import pytest
import torch

from t2rd_core.errors import InputError
from t2rd_core.learning import hardware
from t2rd_core.settings.resolve import resolve


@pytest.mark.skipif(torch.cuda.is_available(), reason="its kernels would run")
def test_a_gpu_that_is_listed_but_runs_no_kernel_is_left_with_one_line(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert hardware.pick_device("auto").type == "cpu"
    (line,) = caplog.messages
    assert "runs on the CPU" in line and "\n" not in line
    with pytest.raises(InputError, match="failed its first kernel"):
        hardware.pick_device("cuda")


def test_a_compiler_that_fails_is_left_with_one_line(monkeypatch, caplog):
    def without_compiler(*_, **__):
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC")

    state, trial, cpu = torch.get_rng_state(), hardware._trial_failure, torch.device("cpu")
    assert trial(cpu, compiled=False) is None and torch.equal(state, torch.get_rng_state())
    monkeypatch.setattr(hardware, "_trial_failure", lambda _, compiled: trial(cpu, compiled))
    monkeypatch.setattr(torch, "compile", without_compiler)
    assert not hardware.compiles(resolve({}), torch.device("cuda"))
    assert caplog.messages == [
        "torch.compile failed (Failed to find C compiler.), so this trains uncompiled."
    ]
    assert hardware.compiles(resolve({"compile": "always"}), torch.device("cuda"))
