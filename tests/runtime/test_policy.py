import ctypes
import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from seeing import write_seeing_policy
from stand_ins import image_asking, robot, write_policy

from t2rd_core.errors import CheckFailed, InputError
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.metadata import KnownCase
from t2rd_core.runtime.policy import Policy, find_policy
from t2rd_core.runtime.policy_writer import copy_with_info
from t2rd_core.runtime.providers import CPU, CUDA
from t2rd_core.runtime.spec import PolicySpec
from t2rd_sim.cell.cell import Cell


@pytest.mark.parametrize("side_px", [9, 16, 50])
def test_a_square_stack_of_any_size_is_taken(tmp_path, side_px):
    policy = Policy(write_policy(tmp_path / "a.onnx", frames=2), "cpu")
    stack = np.dstack([image_asking(x, -0.2, shape=(side_px, side_px)) for x in (0.6, -0.6)])
    assert policy.act(stack) == pytest.approx([0.6, -0.2], abs=0.01)


@pytest.mark.parametrize(
    "image", [np.zeros((16, 20, 3), np.uint8), np.zeros((16, 16), np.uint8), np.zeros((16, 16, 3))]
)
def test_any_other_image_is_refused(tmp_path, image):
    with pytest.raises(InputError, match="square uint8 image with 3 channels"):
        Policy(write_policy(tmp_path / "a.onnx"), "cpu").act(image)


def test_outputs_come_by_name_and_are_not_overwritten_by_the_next_call(tmp_path):
    policy = Policy(write_seeing_policy(tmp_path / "a.onnx"), "cpu")
    first = policy.observe(image_asking(0.5, -0.25, 0.8, shape=(16, 16)))
    policy.observe(image_asking(shape=(16, 16)))
    np.testing.assert_allclose(first.keypoints, [[0.5, -0.25], [-0.5, 0.25]], atol=0.01)
    np.testing.assert_allclose(first.confidence, [0.9, 0.1], atol=0.01)


def test_a_second_camera_is_a_second_input(tmp_path):
    path = write_policy(tmp_path / "a.onnx")
    info, model = Policy(path, "cpu").info, onnx.load(path)
    wrist = onnx.helper.make_tensor_value_info(
        "wrist_image", onnx.TensorProto.UINT8, ["N", 8, 8, 3]
    )
    model.graph.input.append(wrist)
    model.graph.node[0].input[0] = "wrist_image"
    onnx.save(model, path)
    black, white = np.zeros((16, 16, 3), np.uint8), np.full((8, 8, 3), 255, np.uint8)
    spec = PolicySpec.of({"image": black.shape, "wrist_image": white.shape}, {"action": [2]}, None)
    case = KnownCase.of(black, None, np.ones(2), wrist_image=white)
    copy_with_info(tmp_path / "a.onnx", replace(info, spec=spec, known_case=case), tmp_path / "b")
    policy = Policy(tmp_path / "b", "cpu")
    assert policy.spec == spec and policy.act(black, wrist_image=black).tolist() == [-1, -1]
    with pytest.raises(InputError, match="needs the input wrist_image"):
        policy.act(black)


def test_metadata_of_another_network_is_refused(tmp_path):
    plain = Policy(write_policy(tmp_path / "a.onnx"), "cpu")
    info = Policy(write_seeing_policy(tmp_path / "b.onnx"), "cpu").info
    assert json.loads(info.to_json())["spec"]["confidence"] == ["tool", "goal"]
    copy_with_info(plain.path, info, plain.path)
    with pytest.raises(InputError, match="describes another network"):
        Policy(plain.path, "cpu")


@pytest.fixture
def on_opening(monkeypatch):
    """A machine that lists CUDA. Sessions open on the CPU, and are then handed to a function."""
    open_session, load_library = ort.InferenceSession, ctypes.CDLL

    def load_but_cuda(name, *arguments, **options):
        return None if "libcuda" in str(name) else load_library(name, *arguments, **options)

    def on_opening(change):
        def opened(content, options, providers):
            change(session := open_session(content, options, providers=[CPU]), providers)
            return session

        monkeypatch.setattr(ort, "InferenceSession", opened)

    monkeypatch.setattr(ctypes, "CDLL", load_but_cuda)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CUDA, CPU])
    return on_opening


def test_cuda_that_fails_at_its_first_run_gives_way_to_the_cpu(tmp_path, on_opening, caplog):
    """Without cuDNN a session opens on CUDA, and only a convolution throws."""

    def fail(*_):
        raise RuntimeError("Conv node:\nlibcudnn.so.9: cannot open shared object file")

    def lose_cudnn(session, providers):
        if CUDA in providers:
            session.run = fail

    on_opening(lose_cudnn)
    path = write_policy(tmp_path / "a.onnx")
    assert Policy(path).act(image_asking(0.5, shape=(16, 16)))[0] == pytest.approx(0.5, abs=0.01)
    (line,) = caplog.messages
    assert "CPU" in line and "Conv node: libcudnn" in line
    with pytest.raises(InputError, match="CUDA was demanded.*libcudnn"):
        Policy(path, "cuda")


def test_cuda_without_its_libraries_gives_the_reason_and_prints_nothing(
    tmp_path, on_opening, monkeypatch, caplog, capsys
):
    """ONNX Runtime prints what is missing, raises nothing, and opens the session on the CPU."""
    on_opening(lambda *_: None)
    monkeypatch.setattr(ort, "preload_dlls", lambda: print("no libcublas"), False)
    path = write_policy(tmp_path / "a.onnx")
    assert Policy(path).provider == CPU and "no libcublas" in caplog.text
    with pytest.raises(InputError, match="CUDA was demanded.*no libcublas"):
        Policy(path, "cuda")
    assert capsys.readouterr().out == ""


def test_a_provider_that_keeps_its_first_input_is_refused(on_opening):
    def freeze(session, _):
        run, inputs = session.run, []
        session.run = lambda names, given: inputs.append(given) or run(names, inputs[0])

    on_opening(freeze)
    with pytest.raises(CheckFailed, match="stored test image"):
        Policy("insert", "cpu")


@pytest.mark.parametrize("on_wrist", [False, True])
def test_the_seen_tool_is_compared_across_the_line_of_sight(on_wrist):
    cell = Cell("reach", scene={"camera_on_wrist": on_wrist})
    cell.reset(np.array([0.6, 0.15, 0.03]), np.zeros(2))
    tool_m, camera = cell.tool_position_m, cell.camera_pose()
    along = (tool_m - camera.position_m) / np.linalg.norm(tool_m - camera.position_m)
    across = np.cross(along, camera.rotation[:, 1])
    across /= np.linalg.norm(across)
    for shift_m, expected_m in [(0.1 * along, 0), (0.02 * across, 0.02)]:
        seen = Pinhole(camera, cell.robot.camera.fov_deg).project([tool_m + shift_m])
        assert cell.robot.seen_tool_error_m(seen, tool_m) == pytest.approx(expected_m, abs=5e-4)


def test_a_gripper_is_an_entry_of_the_action_and_no_velocity():
    gripping = replace(robot("peg"), extra_actions=("gripper",))
    spec = PolicySpec.of({"image": (16, 16, 3)}, {"action": (4,)}, gripping)
    assert [entry.name for entry in spec.action] == ["vx", "vy", "vz", "gripper"]
    assert gripping.velocity_m_s(np.array([1, 0, -1, 1])).tolist() == [0.25, 0, -0.25]


def test_a_file_whose_weights_lie_beside_it_is_refused_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where ONNX Runtime would find them
    onnx.save(onnx.load(find_policy("reach")), "a.onnx", save_as_external_data=True)
    with pytest.raises(InputError, match="weights in another file"):
        Policy("a.onnx", "cpu")
    onnx.save(onnx.load("a.onnx"), "b.onnx")  # the remedy that it gives
    assert Policy("b.onnx", "cpu").info.robot.task == "reach"


def test_a_git_lfs_pointer_in_place_of_a_policy_is_named(tmp_path):
    (tmp_path / "a.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="Git LFS"):
        Policy(tmp_path / "a.onnx")


def test_a_stored_threshold_is_where_a_confidence_crosses_a_half(tmp_path):
    write_seeing_policy(path := tmp_path / "a.onnx")
    copy_with_info(path, replace(Policy(path, "cpu").info, thresholds={"confidence": 0.9}), path)
    answer = Policy(path, "cpu").observe(image_asking(0.5, -0.25, 0.8, shape=(16, 16)))
    np.testing.assert_allclose(answer.confidence, [0.5, 0.012], atol=0.02)
