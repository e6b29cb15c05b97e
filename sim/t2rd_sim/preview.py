"""What a policy will see of a cell, and what its camera will miss."""

from __future__ import annotations

from itertools import product
from math import floor

import cv2
import gymnasium
import numpy as np

from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE, as_inputs
from t2rd_sim.cell.camera_advice import convention_advice, rolled_notice, shows
from t2rd_sim.cell.cell import Cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.tasks.insert import Insert

LEAST_WIDTH_PX = 3.0
LEAST_CLEARANCE_PX = 0.9  # the policy places a part to about half a pixel
_ROWS, _COLUMNS, _TILE_PX = 3, 5, 128
_MOST_STEPS, _GRID = 20, 9


def goal_width_px(cell: Cell, size_px: int) -> float | None:
    """Where the goal is furthest from the camera, with the tool at any start. None if unseen."""
    if not sees_goals(cell):
        return None
    _, depths_m = _sight(cell, _goal_corners_m(cell))
    span_m = 2 * depths_m.max() * cell.robot.camera.pinhole.half_view
    return float(cell.task.goal_width_m / span_m * size_px)


def sees_goals(cell: Cell) -> bool:
    """Whether the first camera sees any of the area in which they lie."""
    low_m, *_, high_m = _goal_corners_m(cell)
    places_m = np.array(list(product(*np.linspace(low_m, high_m, _GRID)[:, :2].T, [0.0])))
    return bool(shows(cell.robot.camera.pinhole, places_m).any())


def view_warnings(cell: Cell, size_px: int) -> list[str]:
    warnings, goals_m = list(cell.arm.warnings), _goal_corners_m(cell)
    remedy = "turn the camera, move it back or widen camera_fov_deg"
    if not sees_goals(cell):
        return [*warnings, blind_camera(cell)]
    if unseen := _out_of_view(cell, goals_m):
        warnings.append(
            f"The goal leaves the view at {unseen}; {remedy}, or shrink goal_min_xy_m and "
            f"goal_max_xy_m.{convention_advice(cell.scene, cell.robot.camera, goals_m.mean(0))}"
        )
    starts_m = _corners(cell.robot.start_min_m, cell.robot.start_max_m)
    if not cell.robot.camera.on_wrist and (unseen := _out_of_view(cell, starts_m)):
        warnings.append(f"The tool starts out of view at {unseen}; {remedy}.")
    if (width_px := goal_width_px(cell, size_px)) and width_px < LEAST_WIDTH_PX:
        warnings.append(
            f"The goal is only {floor(10 * width_px) / 10} px wide in the policy's {size_px} px "
            "image; move the camera closer, use a larger goal or raise --image-size-px."
        )
    wrist, tip_m = cell.robot.wrist_camera, cell.robot.start_position_m
    if wrist and not shows(wrist.pinhole, tip_m):
        warnings.append(
            "The tool's tip is out of the wrist camera's view; turn that camera with "
            "wrist_camera_looks_at_m, or widen wrist_camera_fov_deg."
            + convention_advice(cell.scene, wrist, tip_m)
        )
    clearance_m = cell.task.clearance_m
    if (
        wrist
        and clearance_m
        and clearance_m < LEAST_CLEARANCE_PX * (span_m := pixel_m(cell.robot, size_px))
    ):
        warnings.append(
            f"The cameras cannot resolve a clearance of {1000 * clearance_m:.2g} mm: at the tip,"
            f" a pixel of the wrist camera's {size_px} px image spans {1000 * span_m:.1f} mm. "
            "Move that camera closer, narrow wrist_camera_fov_deg or raise --image-size-px."
        )
    return warnings


def blind_camera(cell: Cell) -> str:
    advice = convention_advice(cell.scene, cell.robot.camera, _goal_corners_m(cell).mean(0))
    return (
        "The camera faces away from the part of the table where the goal lies, so it never sees "
        f"the goal.{advice or ' Turn it with camera_looks_at_m.'}"
    )


def camera_notices(cell: Cell) -> list[str]:
    targets_m = (_goal_corners_m(cell).mean(0), cell.robot.start_position_m)
    pairs = zip(cell.robot.cameras, targets_m, strict=False)
    return list(filter(None, (rolled_notice(cell.scene, *pair) for pair in pairs)))


def pixel_m(robot: RobotSpec, size_px: int) -> float:
    """What a pixel of the wrist camera spans at the tool's tip."""
    assert robot.wrist_camera is not None
    return float(2 * robot.wrist_camera.pinhole.half_width_m(robot.start_position_m) / size_px)


def contact_sheet(env: gymnasium.Env, seed: int) -> np.ndarray:
    """For each camera, the plain cell beside the policy's own images from scripted episodes."""
    observations, rng = [], np.random.default_rng(seed)
    for index in range(_ROWS * _COLUMNS):
        observation, _ = env.reset(seed=seed + index)
        for _ in range(rng.integers(_MOST_STEPS) * (index % 2)):
            observation, *_ = env.step(env.get_wrapper_attr("expert_action")())
        observations.append(as_inputs(observation))
    cell: Cell = env.get_wrapper_attr("cell")
    goal_xy_m = np.mean(cell.scene.goal_xy_m, axis=0)
    if cell.task.has_gripper:  # its object has been put somewhere that suits the goal
        env.reset(seed=seed)
        goal_xy_m = cell.goal_position_m[:2]
    cell.reset(cell.robot.start_position_m, goal_xy_m)
    sheets, size = [], (_TILE_PX, _TILE_PX)
    for name in cell.mounts:
        newest = [inputs[name][..., -3:] for inputs in observations]
        tiles = [cv2.resize(one, size, interpolation=cv2.INTER_NEAREST) for one in newest]
        grid = np.vstack([np.hstack(tiles[row::_ROWS]) for row in range(_ROWS)])
        sheets.append(np.hstack([plain_view(cell, len(grid), name == IMAGE, name), grid]))
    if isinstance(cell.task, Insert):
        sheets.append(_seated(cell, cell.task, goal_xy_m))
    return np.vstack(sheets)


def _seated(cell: Cell, task: Insert, goal_xy_m: np.ndarray) -> np.ndarray:
    """From the wrist camera, and cut open."""
    from t2rd_sim.shapes.sections import draw_sections  # its libraries are slow to import

    cell.reset(np.append(goal_xy_m, task.mating.rim_m - task.mating.depth_m), goal_xy_m)
    colours, side_px = (task.held_rgb, task.goal_rgb), _ROWS * _TILE_PX
    sections = draw_sections(task.mating, colours, _COLUMNS * _TILE_PX, side_px)
    return np.hstack([plain_view(cell, side_px, name=WRIST_IMAGE), sections])


def plain_view(
    cell: Cell, side_px: int, outline_goals: bool = False, name: str = IMAGE
) -> np.ndarray:
    """The present state from exactly the scene's camera, or that of another input."""
    camera = Camera(cell)
    camera.show(Look("plain").sample(np.random.default_rng(0)))
    size = (side_px, side_px)
    image = cv2.resize(
        camera.render(2 * side_px, 2 * side_px, name),
        size,
        interpolation=cv2.INTER_AREA,
    )
    if outline_goals and sees_goals(cell):
        corners_px = (
            (camera.pinhole().project(_goal_corners_m(cell)[[0, 1, 3, 2]]) + 1) * side_px / 2
        )
        cv2.polylines(image, [corners_px.astype(np.int32)], True, (255, 200, 0), 1, cv2.LINE_AA)
    camera.close()
    return image


def _corners(low: tuple[float, ...], high: tuple[float, ...]) -> np.ndarray:
    return np.array(list(product(*(sorted({a, b}) for a, b in zip(low, high, strict=True)))))


def _goal_corners_m(cell: Cell) -> np.ndarray:
    (left, near), (right, far) = cell.scene.goal_xy_m
    return np.array(list(product((left, right), (near, far), (0.0,))))


def _sight(cell: Cell, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point its furthest place from the image's middle, and its greatest depth."""
    robot = cell.robot
    moves_m = _corners(robot.start_min_m, robot.start_max_m) - robot.start_position_m
    seen_m = points_m[:, None] - moves_m * robot.camera.on_wrist
    places, depths_m = robot.camera.pinhole.project(seen_m), robot.camera.pinhole.depths_m(seen_m)
    places[depths_m <= 0] = np.inf
    return np.abs(places).reshape(len(points_m), -1).max(1), depths_m.max(1)


def _out_of_view(cell: Cell, points_m: np.ndarray) -> str:
    places, _ = _sight(cell, points_m)
    return ", ".join(dict.fromkeys(f"({x:.2f}, {y:.2f}) m" for x, y, _ in points_m[places > 1]))
