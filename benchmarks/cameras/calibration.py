"""Put the camera anywhere, let `t2rd.Controller` calibrate itself, and run a policy.

python -m benchmarks.cameras.calibration POLICY [--world own|bullet|traced] [--placements 6]
python -m benchmarks.cameras.calibration POLICY --photos FOLDER

The fixed camera stands up to 90 degrees to either side and 25 to 65 degrees above the table, about
as far away as in training. It is aimed up to 3 degrees beside the workspace and rolled by up to 5,
and its lens is up to 15 degrees wider than the workspace needs. A wrist camera is up to 9 mm and 3
degrees from its trained mount. The controller is told a table that is up to 10 mm off. It
calibrates at the presets' speed, and runs at `--speed-scale`. A table point's error is how far the
ray through its true pixel misses it on the true table, as a mean over the goal area.

With `--photos`, FOLDER is as for real.photos, and `t2rd calibrate` gets a bag of its images.
A placement takes about 15 s of one core in our simulator, a minute in PyBullet and several minutes
in the path tracer.
"""

from __future__ import annotations

import argparse
import math
import tempfile
from collections import deque
from contextlib import closing
from dataclasses import replace
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np

import t2rd
from benchmarks.arguments import at_least
from benchmarks.cameras.worlds import WORLDS
from t2rd_cli import output
from t2rd_core.calibration.result import TABLE, Calibration
from t2rd_core.calibration.views import flange_at_start
from t2rd_core.geometry.pinhole import Pinhole, elevation_deg
from t2rd_core.geometry.pose import Pose
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.robot import RobotSpec
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.factory import rebuild_cell

_PRESETS_SPEED = 0.25
_ELEVATIONS_DEG, _NEAR_DEG = (25, 65), 20
_TICKS_PER_IMAGE, _TICKS_PER_CALIBRATION_IMAGE, _SETTLING_TICKS = 5, 8, 25


def placed_at_random(robot: RobotSpec, rng: np.random.Generator, side_deg: float) -> RobotSpec:
    bearing, elevation = np.radians(
        [rng.uniform(-side_deg, side_deg), rng.uniform(*_ELEVATIONS_DEG)]
    )
    x, y, z = robot.camera.position_m - robot.middle_m
    if side_deg < _NEAR_DEG:
        share = np.interp(math.degrees(elevation), _ELEVATIONS_DEG, (-1, 1))
        elevation = math.radians(elevation_deg(np.array([x, y, z])) + share * side_deg)
    bearing += math.atan2(y, x)
    level = math.cos(elevation)
    way = np.array([level * math.cos(bearing), level * math.sin(bearing), math.sin(elevation)])
    view = robot.view_from(robot.middle_m + way * math.hypot(x, y, z) * rng.uniform(0.95, 1.15))
    turn_rad = view.pose.rotation @ np.radians(rng.uniform(-1, 1, 3) * (3, 3, 5))
    pose = view.pose.moved(np.append(np.zeros(3), turn_rad))
    robot = robot.with_camera(Pinhole(pose, view.fov_deg + rng.uniform(0, 15)))
    if wrist := robot.wrist_camera:
        pose = wrist.pinhole.pose.moved(rng.uniform(-1, 1, 6) * np.repeat((0.005, 0.03), 3))
        placed = (tuple(pose.position_m), tuple(pose.orientation_xyzw))
        robot = replace(
            robot, cameras=(robot.camera, CameraSpec(wrist.name, *placed, wrist.fov_deg, True))
        )
    return robot


def table_point_error_mm(
    found: Calibration, true: Pose, lens: Lens, goals_xy_m: Any, table_m: float
) -> float:
    points_m = np.array([(*xy, table_m) for xy in product(*np.linspace(*goals_xy_m, 3).T)])
    fitted = (found.camera(IMAGE).lens or lens).resized(lens.width_px, lens.height_px)
    rays = Pinhole(true, 90.0).project(points_m) * lens.focal_px / fitted.focal_px
    placed_m = Pinhole(found.poses[IMAGE], 90.0).on_plane_m(rays, table_m)
    return 1000 * float(np.linalg.norm(placed_m - points_m[:, :2], axis=1).mean())


def see_through(
    controller: t2rd.Controller, world: Any, ticks_per_image: int, delay_s: float
) -> float:
    """The seconds for which the controller was busy."""
    in_transit: deque[tuple[int, dict[str, np.ndarray]]] = deque()
    for tick in count():
        if tick % ticks_per_image == 0:
            in_transit.append((tick + round(delay_s / TICK_S), world.images()))
        images: Any = in_transit.popleft()[1] if in_transit and in_transit[0][0] <= tick else {}
        world.obey(controller.step(tick * TICK_S, joints_rad=world.joints(), **images))
        if not controller.is_busy:
            break
    for _ in range(_SETTLING_TICKS):
        world.obey(None)
    return tick * TICK_S


def one_placement(policy: t2rd.Policy, args: argparse.Namespace, seed: int) -> dict[str, Any]:
    rng, cell = (
        np.random.default_rng(seed),
        rebuild_cell(policy.info, args.robot, folder=policy.path.parent),
    )
    true = placed_at_random(cell.robot, rng, args.side_deg)
    table_m, tool_m = true.table_height_m, np.array(true.tool_offset_m)
    stated: dict[str, Any] = {
        "output": "trajectory",
        "max_lag_m": 0.02,
        "recordings": "none",
        "allow_other_geometry": True,
    }
    stated["table_height_m"] = table_m + rng.uniform(-1, 1) * args.table_mm / 1000
    stated["tool_offset_m"] = tuple(tool_m * (1 - args.tool_mm / 1000 / np.linalg.norm(tool_m)))
    zeros_rad = np.radians(rng.uniform(-1, 1, len(true.joint_names)) * args.joint_deg)
    if args.joint_deg:
        cell.set_errors(BenchErrors(joint_zeros_rad=tuple(zeros_rad), sag_m=args.sag_mm / 1000))
    if len(true.joint_names) == 5:
        stated |= {"contact_lag_m": 0.015, "max_lag_m": 0.06}  # as in the preset so101

    with closing(WORLDS[args.world](cell, true, args.look)) as world:
        lenses = {x.name: Lens.ideal(world.side_px, world.side_px, x.fov_deg) for x in true.cameras}

        def controller_with(**settings: Any) -> t2rd.Controller:
            controller = t2rd.Controller(policy, world.preset, world.urdf, **stated, **settings)
            for name, view in controller.perception.views.items():
                view.lens = None if args.no_lens else lenses[name]
            return controller

        world.reset(1000 * seed)
        controller = controller_with(speed_scale=_PRESETS_SPEED)
        controller.calibrate(0.0, wait=True)
        seconds = see_through(controller, world, _TICKS_PER_CALIBRATION_IMAGE, args.delay_s)
        row = {"seconds": seconds, "episodes": args.episodes, "successes": 0, "false_arrived": 0}
        if (found := controller.calibration) is None or controller.outcome:
            return row | {"said": [str(controller.outcome)]}
        camera = true.camera.pinhole.pose.moved(np.array([0, 0, table_m, 0, 0, 0]))
        goals_m = cell.scene.goal_xy_m
        row |= {
            "camera_mm": 1000 * math.dist(found.poses[IMAGE].position_m, camera.position_m),
            "table_point_mm": table_point_error_mm(found, camera, lenses[IMAGE], goals_m, table_m),
            "table_mm": 1000 * abs(controller.arm.table_height_m - table_m),
            "table_error_mm": 1000 * found.details.errors.get(TABLE, math.nan),
            "tool_mm": 1000 * math.dist(controller.arm.tool_offset_m, tool_m),
            "fov_deg": abs(found.fovs_deg[IMAGE] - true.camera.fov_deg),
            "delay_ms": 1000 * abs(found.camera(IMAGE).delay_s - args.delay_s),
            "said": [str(found)],
        }
        if WRIST_IMAGE in found.poses:
            at_start = flange_at_start(true, true.tool_offset_m).carrying(found.poses[WRIST_IMAGE])
            row["wrist_mm"] = 1000 * math.dist(at_start.position_m, true.wrist_camera.position_m)
        offsets_rad = [found.details.joint_offsets_rad.get(x, 0.0) for x in true.joint_names]
        row["joints_deg"] = math.degrees(np.abs(zeros_rad + offsets_rad)[1:-1].max())

        for episode in range(args.episodes):
            world.reset(1000 * seed + episode + 1)
            controller = controller_with(speed_scale=args.speed_scale, calibration=found)
            if args.joint_deg or args.tool_mm:  # the simulator's start is not the controller's
                controller.home(0.0, wait=True)
                see_through(controller, world, _TICKS_PER_CALIBRATION_IMAGE, args.delay_s)
                controller = controller_with(speed_scale=args.speed_scale, calibration=found)
            controller.enable(0.0, wait=True)
            see_through(controller, world, _TICKS_PER_IMAGE, args.delay_s)
            has_arrived, is_true = controller.outcome.arrived, world.has_succeeded()
            row["successes"] += has_arrived and is_true
            row["false_arrived"] += has_arrived and not is_true
            row["said"] += [] if has_arrived and is_true else [str(controller.outcome)]
        return row


def of_photos(policy: t2rd.Policy, folder: Path, has_lens: bool) -> dict[str, Any]:
    from benchmarks.adapting.bags import write_bag
    from benchmarks.adapting.photos import APART_S, joints_rad
    from benchmarks.real.photos import Album

    album, cell = Album(folder), rebuild_cell(policy.info)
    frames = ((APART_S * n, joints_rad(x.flange), x.rgb) for n, x in enumerate(album.photos))
    with tempfile.TemporaryDirectory() as scratch:
        bag, out = Path(scratch, "bag"), Path(scratch, "cell.yaml")
        write_bag(bag, frames, cell.robot.joint_names, album.lens if has_lens else None)
        t2rd.calibrate(bag, model=policy.path, out=out)
        found = Calibration.load(out)
    return {
        "camera_mm": 1000 * math.dist(found.poses[IMAGE].position_m, album.camera.position_m),
        "table_point_mm": table_point_error_mm(
            found, album.camera, album.lens, cell.scene.goal_xy_m, 0.0
        ),
        "said": [str(found)],
    }


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Counts are summed. Of anything else, the median and the largest."""
    figures: dict[str, Any] = {
        "calibrated": f"{sum('camera_mm' in x for x in rows)} of {len(rows)}"
    }
    for name in dict.fromkeys(name for row in rows for name in row if name != "said"):
        values = [row[name] for row in rows if name in row]
        is_count = name in ("episodes", "successes", "false_arrived")
        figures[name] = (
            sum(values) if is_count else np.percentile(values, (50, 100)).round(1).tolist()
        )
    return figures


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("policy", help="a policy file, or a shipped one such as reach")
    add("--robot", help="as for t2rd eval")
    add("--world", choices=WORLDS, default="own")
    add("--photos", type=Path, metavar="FOLDER")
    add("--look", default="unseen", help="of our own simulator")
    add("--placements", type=at_least(1), default=6)
    add("--episodes", type=at_least(0), default=3, help="for each placement")
    add("--seed", type=at_least(0), default=0, help="of the first placement")
    add(
        "--side-deg",
        type=float,
        default=90,
        help="the largest angle to either side; under 20, also from the trained elevation",
    )
    add("--table-mm", type=float, default=10, help="the stated table is off by up to this much")
    add("--tool-mm", type=float, default=0, help="the tool is this much longer than stated")
    add("--joint-deg", type=float, default=0, help="joint zeros are off by up to this much")
    add("--sag-mm", type=float, default=0, help="goes with --joint-deg")
    add("--delay-s", type=float, default=0.06, help="of the images; the controller is not told")
    add("--no-lens", action="store_true", help="as without CameraInfo")
    add("--speed-scale", type=float, default=1.0, help="of the episodes")
    output.add_json_flag(parser)
    return parser.parse_args(arguments)


def main() -> None:
    args, rows = parse(), []
    policy = t2rd.Policy(args.policy, "cpu")
    for seed in range(args.seed, args.seed + (1 if args.photos else args.placements)):
        is_real = args.photos is not None
        row = (
            of_photos(policy, args.photos, not args.no_lens)
            if is_real
            else one_placement(policy, args, seed)
        )
        rows.append(row)
        figures = (f"{name} {value:.3g}" for name, value in row.items() if name != "said")
        output.stderr.print(f"{seed}: {', '.join(figures)}", *row["said"], sep="\n   ")
    if args.json:
        output.print_json(summary(rows))
    else:
        output.print_table(
            ("", "sum, or median and largest"), [(k, str(v)) for k, v in summary(rows).items()]
        )


if __name__ == "__main__":
    main()
