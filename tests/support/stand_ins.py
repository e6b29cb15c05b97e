"""Tiny policy files whose answers a test can dictate, and images as drivers encode them."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import onnx.parser

from t2rd_core.runtime.metadata import METADATA_KEY, KnownCase, PolicyInfo
from t2rd_core.runtime.policy import Policy
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera

SIZE_PX = 16
# Each computes `extra`, which is zero until `trigger` is 1: until the image is very blue.
_FLAWS = {
    None: "extra = Constant <value = float {0}> ()",
    "non_finite": """
        as_float = Cast <to = 1> (trigger)
        negative = Neg (as_float)
        extra = Sqrt (negative)""",
    "inference_failed": """
        table = Constant <value = float[1] {0}> ()
        extra = Gather (table, trigger)""",
    "inference_hung": """
        forever = Constant <value = int64 {1000000000000}> ()
        turns = Mul (trigger, forever)
        go = Cast <to = 9> (forever)
        zero = Constant <value = float {0}> ()
        extra = Loop (turns, go, zero) <body = spin (int64 i, bool on, float x)
            => (bool still, float y) { still = Identity (on)  y = Neg (x) }>""",
}


@cache
def robot(task="reach", wrist=False):
    return Cell(task, scene={"wrist_camera": wrist}).robot


def write_policy(
    path, task="reach", flaw=None, proprio=False, frames=1, sees=False, wrist=False, **info
):
    """Its action is the image's mean colour: red is x, green is y, blue is z, and 127.5 is 0.

    With `proprio`, the tool's position in metres is added. With several frames it reads the oldest.
    With `sees`, it finds the tool at the start and the goal under it, unless the image is blue.
    With `wrist`, it has a second camera, whose mean colour asks for a part that is added.
    """
    start_m = robot(task).start_position_m
    places = robot(task).camera.pinhole.project(np.array([start_m, start_m * (1, 1, 0)]))
    outputs = ", float[1, 2, 2] keypoints, float[1, 2] confidence" * sees
    sight = f"""
        keypoints = Constant <value = float[1, 2, 2] {{{str(places.ravel().tolist())[1:-1]}}}> ()
        sure = Constant <value = float[1, 2] {{1, 1}}> ()
        of_goal = Constant <value = float[1, 2] {{0, 1}}> ()
        blind = Cast <to = 1> (trigger)
        doubt = Mul (of_goal, blind)
        confidence = Sub (sure, doubt)"""
    second = """
        wrist_levels = Cast <to = 1> (wrist_image)
        wrist_mean = ReduceMean <axes = [1, 2], keepdims = 0> (wrist_levels)
        wrist_centred = Sub (wrist_mean, half)
        of_wrist = Div (wrist_centred, half)"""
    image = f"uint8[N, {SIZE_PX}, {SIZE_PX}, {3 * frames}]"
    axes = len(robot(task).action_axes)
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        policy ({image} image {f", {image} wrist_image" * wrist}
                {", float[N, 3] tool_position" * proprio}) => (float[N, {axes}] action{outputs}) {{
            levels = Cast <to = 1> (image)
            mean = ReduceMean <axes = [1, 2], keepdims = 0> (levels)
            two = Constant <value = int64 {{2}}> ()
            blues = Gather <axis = 1> (mean, two)
            blue = ReduceMax <keepdims = 0> (blues)
            very_blue = Constant <value = float {{240}}> ()
            share = Div (blue, very_blue)
            trigger = Cast <to = 7> (share)
            {_FLAWS[flaw]}{sight * sees}
            half = Constant <value = float {{127.5}}> ()
            centred = Sub (mean, half)
            scaled = Div (centred, half){second * wrist}
            wish = Sum (scaled, extra {", tool_position" * proprio} {", of_wrist" * wrist})
            used = Constant <value = int64[{axes}] {{{", ".join(map(str, range(axes)))}}}> ()
            action = Gather <axis = 1> (wish, used)
        }}""")
    black = np.zeros((SIZE_PX, SIZE_PX, 3 * frames), np.uint8)
    others = {"wrist_image": black} if wrist else {}
    action = -np.ones(axes) * (1 + wrist)
    case = KnownCase.of(black, np.zeros(3) if proprio else None, action, **others)
    settings = {"scene": {"wrist_camera": True}} if wrist else {}
    cell = robot(task, wrist)
    cell = replace(cell, keypoint_names=("tool_tip", "goal")) if sees else cell
    fields = {"robot": cell, "env_settings": settings, **info}
    metadata = PolicyInfo("tiny", "t2rd/Tiny-v0", crop_px=SIZE_PX, known_case=case, **fields)
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
    onnx.save(model, path)
    return str(path)


def image_asking(x=0.0, y=0.0, z=0.0, shape=(48, 64)):
    """An image on which a tiny policy gives this action. No two are the same, as from a sensor."""
    noise = np.random.default_rng().integers(-1, 2, (*shape, 3))
    return ((np.array([x, y, z]) + 1) * 127.5 + noise).round().clip(0, 255).astype(np.uint8)


@cache
def scene(task="reach", look="plain", seed=0, size_px=(640, 480)):
    cell, rng = rebuild_cell(Policy(task, "cpu").info), np.random.default_rng(seed)
    camera = Camera(cell)
    cell.start_episode(rng)
    camera.show(Look(look).sample(rng))
    image = camera.render(*size_px)
    camera.close()
    return image


def encode(rgb, encoding, padding=0, big_endian=False):
    """The fields of a sensor_msgs/Image, written from the formats' definitions."""
    height, width = rgb.shape[:2]
    planes = [plane.reshape(len(plane), -1) for plane in _planes(rgb, encoding)]
    if encoding.endswith("16"):  # with a low byte that differs, to show up a wrong byte order
        planes = [(planes[0].astype(int) * 256 + 77).astype(">u2" if big_endian else "<u2")]
    rows = [np.ascontiguousarray(plane).view(np.uint8) for plane in planes]
    step = rows[0].shape[1] + padding
    padded = [
        np.pad(row, ((0, 0), (0, padding * row.shape[1] // rows[0].shape[1]))) for row in rows
    ]
    data = b"".join(row.tobytes() for row in padded)
    return SimpleNamespace(
        encoding=encoding, width=width, height=height, step=step, is_bigendian=big_endian, data=data
    )


def compress(rgb, suffix, format_field="jpeg"):
    data = cv2.imencode(suffix, rgb[..., ::-1] if rgb.ndim == 3 else rgb)[1].tobytes()
    return SimpleNamespace(format=format_field, data=data)


def _planes(rgb, encoding):
    family = encoding.removesuffix("8").removesuffix("16")
    channels = dict(zip("rgb", np.moveaxis(rgb, 2, 0), strict=True), a=rgb[..., 0] * 0 + 255)
    if family in ("rgb", "bgr", "rgba", "bgra"):
        return [np.dstack([channels[name] for name in family])]
    if family == "mono":
        return [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)]
    if family.startswith("bayer"):
        mosaic = np.empty(rgb.shape[:2], np.uint8)
        for index, name in enumerate(family[-4:]):
            mosaic[index // 2 :: 2, index % 2 :: 2] = channels[name][
                index // 2 :: 2, index % 2 :: 2
            ]
        return [mosaic]
    bt601 = np.array([[65.48, 128.55, 24.97], [-37.8, -74.2, 112], [112, -93.79, -18.21]])
    y, u, v = np.moveaxis((rgb / 255 @ bt601.T + [16, 128, 128]).round().astype(np.uint8), 2, 0)
    if encoding == "nv24":
        return [y, np.dstack([u, v])]
    if encoding in ("nv12", "nv21"):
        u, v = (cv2.resize(c, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for c in (u, v))
        return [y, np.dstack([u, v] if encoding == "nv12" else [v, u])]
    u, v = (cv2.resize(c, None, fx=0.5, fy=1, interpolation=cv2.INTER_AREA) for c in (u, v))
    if encoding in ("uyvy", "yuv422"):
        return [np.dstack([u, y[:, ::2], v, y[:, 1::2]])]
    return [np.dstack([y[:, ::2], u, y[:, 1::2], v])]
