"""A tiny policy that also says what it sees."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info
from stand_ins import robot, write_policy

from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.policy_writer import with_info
from t2rd_core.runtime.spec import PolicySpec


def write_seeing_policy(path):
    """On `image_asking(x, y, z)` it sees the tool at (x, y) and the goal at (-x, -y).

    Its confidences are (1 + z) / 2 and (1 - z) / 2.
    """
    named = replace(robot(), keypoint_names=("tool", "goal"))
    info, model = Policy(write_policy(path, robot=named), "cpu").info, onnx.load(path)
    constants = {
        "to_places": np.float32([[1, 0, -1, 0], [0, 1, 0, -1], [0, 0, 0, 0]]),
        "in_pairs": np.int64([-1, 2, 2]),
        "to_confidence": np.float32([[0, 0], [0, 0], [0.5, -0.5]]),
        "halves": np.float32([0.5, 0.5]),
    }
    graph = model.graph
    graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    graph.node.append(make_node("MatMul", ["scaled", "to_places"], ["places"]))
    graph.node.append(make_node("Reshape", ["places", "in_pairs"], ["keypoints"]))
    graph.node.append(make_node("Gemm", ["scaled", "to_confidence", "halves"], ["confidence"]))
    outputs = {"confidence": (2,), "keypoints": (2, 2)}
    for name, shape in outputs.items():
        graph.output.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", *shape]))
    spec = PolicySpec.of({"image": (16, 16, 3)}, outputs | {"action": (2,)}, named)
    Path(path).write_bytes(with_info(model, replace(info, spec=spec)))
    return str(path)
