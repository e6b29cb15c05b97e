"""The shipped graphs on the GPU providers: WebGPU for real, and the others by their operators."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from stand_ins import write_policy

from t2rd.workflows.doctor import device_advice
from t2rd_core.errors import InputError
from t2rd_core.runtime.policy import SHIPPED, SHIPPED_FOR_OTHER_ARMS, Policy, find_policy
from t2rd_core.runtime.providers import CPU, WEBGPU, is_installed

SOFTWARE_VULKAN = Path(sys.prefix, "vulkan", "icd.json")  # from scripts/setup
# Those that ONNX Runtime's docs/OperatorKernels.md lists for CUDA in float32 at opset 17, and that
# onnx-tensorrt's docs/operators.md lists for TensorRT 10. Check both before you add one.
ON_CUDA_AND_TENSORRT = """
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Clip Concat Constant
    ConstantOfShape Conv Cos Div Einsum Equal Exp Expand Flatten Floor Gather GatherElements Gemm
    GlobalAveragePool Greater GreaterOrEqual Identity LayerNormalization LeakyRelu Less LessOrEqual
    Log LogSoftmax MatMul Max MaxPool Min Mul Neg Not Or Pad Pow Reciprocal ReduceL2
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Round Shape Sigmoid
    Sign Sin Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where
"""


def answers(policy):
    """Every output, for the stored case and for three others that are made from it."""
    case, rng = policy.info.known_case, np.random.default_rng(0)
    inputs = {"image": case.image(policy.image_shape), **case.others(policy.spec)}
    names = [output.name for output in onnx.load(policy.path).graph.output]
    for step in range(4):
        moved = {
            name: np.roll(x, (step, -3 * step), (0, 1)) if x.dtype == np.uint8 else x
            for name, x in inputs.items()
        }
        position_m = case.tool_position_m and case.tool_position_m + rng.uniform(-0.02, 0.02, 3)
        outputs = policy.run(names, tool_position_m=position_m, **moved)
        yield {name: value.tolist() for name, value in outputs.items()}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the plugin needs Python 3.11")
@pytest.mark.skipif(sys.platform != "linux", reason="the software driver comes from apt")
def test_webgpu_gives_the_cpus_outputs_for_every_shipped_policy():
    """In a process of its own, since the driver brings another LLVM than the simulator's GL."""
    assert SOFTWARE_VULKAN.is_file(), "run `scripts/setup dev`"
    software = {"VK_ICD_FILENAMES": SOFTWARE_VULKAN, "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    # The shaders each run a few times, so optimising them would take longer than it saves.
    software |= {"GALLIVM_PERF": "nopt", "LP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, __file__],
        env=os.environ | software | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    on_gpu = json.loads(done.stdout)
    for name in SHIPPED:
        on_cpu = list(answers(Policy(name, "cpu")))
        assert np.ptp([outputs["mu"] for outputs in on_cpu], axis=0).max() > 0.01
        for ours, wanted in zip(on_gpu[name], on_cpu, strict=True):
            for output in wanted:
                np.testing.assert_allclose(ours[output], wanted[output], atol=1e-3, err_msg=name)


@pytest.mark.parametrize("name", SHIPPED + SHIPPED_FOR_OTHER_ARMS)
def test_a_shipped_graph_suits_cuda_and_tensorrt(name):
    model = onnx.shape_inference.infer_shapes(onnx.load(find_policy(name)))
    graph, kinds = model.graph, onnx.TensorProto
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    others = {node.op_type for node in graph.node} - set(ON_CUDA_AND_TENSORRT.split())
    assert not others
    inside = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert inside <= {kinds.FLOAT, kinds.INT64, kinds.BOOL}
    # TensorRT takes uint8 only as an input that is cast at once.
    images = {x.name for x in graph.input if x.type.tensor_type.elem_type == kinds.UINT8}
    assert {node.op_type for node in graph.node if images & set(node.input)} == {"Cast"}


@pytest.mark.parametrize(("device", "remedy"), [("tensorrt", "TensorRT"), ("webgpu", "Vulkan")])
def test_a_device_that_is_not_installed_is_refused_with_its_remedy(
    tmp_path, monkeypatch, device, remedy
):
    monkeypatch.setitem(sys.modules, "onnxruntime_ep_webgpu", None)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CPU])
    assert not is_installed(device)
    with pytest.raises(InputError, match=f"was demanded.*{remedy}.*not installed"):
        Policy(write_policy(tmp_path / "a.onnx"), device)


def test_doctor_advises_another_device_only_if_it_is_clearly_faster():
    (advice,) = device_advice("cuda", {"cpu": 0.6, "cuda": 1.5, "webgpu": 1.9})
    assert advice.endswith("device:=cpu")
    assert device_advice("cpu", {"cpu": 0.6, "cuda": 0.55}) == []


if __name__ == "__main__":
    policies = {name: Policy(name, "webgpu") for name in SHIPPED}
    assert {policy.provider for policy in policies.values()} == {WEBGPU}
    print(json.dumps({name: list(answers(policy)) for name, policy in policies.items()}))
