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


@pytest.fixture
def working_gpu(monkeypatch):
    """Torch lists a GPU, and what is made for it is computed on the CPU."""
    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *shape, device, **more: ones(*shape, **more))


def test_trying_a_gpu_draws_no_random_number(working_gpu, caplog):
    state = torch.get_rng_state()
    assert hardware.pick_device("auto").type == "cuda" and not caplog.messages
    assert torch.equal(state, torch.get_rng_state())


def test_a_compiler_that_fails_is_left_with_one_line(working_gpu, monkeypatch, caplog):
    def without_compiler(*_, **__):
        raise RuntimeError("Failed to find C compiler.\nPlease specify via CC")

    monkeypatch.setattr(torch, "compile", without_compiler)
    assert not hardware.compiles(resolve({}), torch.device("cuda"))
    assert caplog.messages == [
        "torch.compile failed (Failed to find C compiler.), so this trains uncompiled."
    ]
    assert hardware.compiles(resolve({"compile": "always"}), torch.device("cuda"))


@pytest.mark.parametrize("is_native", [False, True])
def test_a_cpu_takes_bfloat16_only_for_the_papers_encoder_and_in_hardware(monkeypatch, is_native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native})
    cpu = torch.device("cpu")
    assert hardware.uses_bfloat16(resolve({"preset": "paper"}), cpu) == is_native
    assert not hardware.uses_bfloat16(resolve({}), cpu)
