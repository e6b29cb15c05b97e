"""A policy's success when a path tracer, and not our renderer, makes its images.

python -m benchmarks.path_traced.policies POLICY [--episodes 30] [--sheet sheet.png] [--json]

The physics is ours. It needs `pip install '.[benchmarks]'`, and light probes: those of Debian's
blender-data, or any folder of .exr panoramas.

Mitsuba draws the vendor's full meshes as glossy plastic, under one of eight CC0 light probes by
Greg Zaal, on one of seven tables. A carton in the goal's colour and other objects stand in view,
and the physics does not know them. The camera is up to 2 cm from its place, and has auto-exposure,
a white balance and noise. Starts, goals and success are those of `t2rd eval`. An episode takes 15
to 50 s of one core.
"""

from __future__ import annotations

import argparse
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.arguments import at_least
from benchmarks.contact_sheet import write_sheet
from benchmarks.node.recognition import has_alarm
from benchmarks.path_traced.camera import SIDE_PX, TracedCamera
from benchmarks.path_traced.lab import ALL_FACES, Lab
from benchmarks.path_traced.room import furnish
from t2rd_cli import output
from t2rd_core.cameras.annotation import annotate
from t2rd_core.cameras.perception import Decision, Hand, Perception, robot_of
from t2rd_core.errors import InputError
from t2rd_core.evaluation import Episode, Score, run_episode
from t2rd_core.photos import find_files
from t2rd_core.runtime.lens import Lens
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.robot import GRIPPER, YAW
from t2rd_core.runtime.spec import IMAGE, WRIST_IMAGE
from t2rd_sim.cell.cell import Cell
from t2rd_sim.factory import rebuild_env
from t2rd_sim.gl import mujoco
from t2rd_sim.randomisation.appearance import random_direction

BLENDER_PROBES = "/usr/share/blender/datafiles/studiolights/world"
CAMERA_SHIFT_M = 0.02  # at most, as on `unseen`


def copy_state(moving: Cell, drawn: Cell) -> None:
    drawn.data.qpos, drawn.data.mocap_pos = moving.data.qpos, moving.data.mocap_pos
    drawn.data.mocap_quat = moving.data.mocap_quat
    # A part's place in the grip is the model's.
    drawn.model.body_pos, drawn.model.body_quat = moving.model.body_pos, moving.model.body_quat
    mujoco.mj_kinematics(drawn.model, drawn.data)


class TracedActor:
    """Acts on the path tracer's image of the simulator's state, prepared as the node would."""

    def __init__(
        self,
        policy: Policy,
        cell: Cell,
        probes: list[Path],
        look_alike: bool,
        lab: Lab | None = None,
    ) -> None:
        self._policy, self._moving, self._lab = policy, cell, lab
        self._probes, self._look_alike = probes, look_alike
        self._drawn = (
            lab.cell if lab else Cell(cell.robot.task, scene=cell.scene.given, faces=ALL_FACES)
        )
        self.camera = lab.camera if lab else TracedCamera(self._drawn)
        self._wrist = TracedCamera(self._drawn, WRIST_IMAGE) if cell.robot.wrist_camera else None
        self.begin(0)

    def begin(self, seed: int) -> None:
        self._seed, self._perception = seed, Perception(self._policy)
        self._perception.lens = Lens.ideal(SIDE_PX, SIDE_PX, self._drawn.robot.camera.fov_deg)
        self.decisions: list[tuple[Decision, np.ndarray]] = []  # each with the tool's position

    def act(
        self, image: np.ndarray, tool_position_m: np.ndarray | None = None, **others: np.ndarray
    ) -> np.ndarray:
        drawn, moving, robot = self._drawn, self._moving, self._perception.robot
        copy_state(moving, drawn)
        if not self.decisions:
            self._set_out()
        time_s = len(self.decisions) / robot.control_rate_hz
        hand = Hand(moving.tool_yaw_rad, moving.opening if robot.jaws else 1.0)
        rgbs = {WRIST_IMAGE: self._wrist.image()} if self._wrist else {}
        rgbs[IMAGE] = self.camera.image()
        decision = self._perception.decide(rgbs, time_s, tool_position_m, hand)
        self.decisions.append((decision, drawn.tool_position_m))
        entries = {
            YAW: decision.yaw_rate_rad_s / (robot.max_yaw_rate_rad_s or 1.0),
            GRIPPER: {True: 1.0, False: -1.0, None: 0.0}[decision.opens],
        }
        moves = decision.velocity_m_s[: len(robot.action_axes)] / robot.max_speed_m_s
        return np.append(moves, [entries[name] for name in robot.extra_actions])

    def _set_out(self) -> None:
        if self._lab:
            self._lab.enter(self._seed, self._look_alike)
            return
        drawn, rng = self._drawn, np.random.default_rng(self._seed)
        shift_m = random_direction(rng) * CAMERA_SHIFT_M * rng.random() ** (1 / 3)
        room = furnish(drawn, self._probes, self._seed, rng, self._look_alike)
        self.camera.enter(room, drawn.mounts[IMAGE].moved(np.r_[shift_m, 0, 0, 0]), self._seed)
        if self._wrist:
            self._wrist.enter(room, drawn.mounts[WRIST_IMAGE], self._seed)


def measure(
    policy: Policy,
    probes: list[Path],
    seeds: range,
    look_alike: bool = True,
    lab: Lab | None = None,
) -> tuple[list[Episode], list[np.ndarray]]:
    """The episodes, and the first and last image of each. A `lab` brings its own light."""
    robot, episodes, images = robot_of(policy), [], []
    if robot.flange_frame is not None:
        raise InputError("this benchmark is for the built-in Panda")
    with rebuild_env(policy.info, look="plain") as env:
        actor = TracedActor(policy, env.get_wrapper_attr("cell"), probes, look_alike, lab)
        for seed in seeds:
            actor.begin(seed)
            started_s, traced_before = time.process_time(), actor.camera.traced_share
            episodes.append(run_episode(actor, env, seed))
            result = "success" if episodes[-1].success else "FAILED"
            for index, caption in ((0, f"episode {seed}"), (-1, result)):
                decision, tool_m = actor.decisions[index]
                images.append(annotate(decision, robot, caption, tool_m))
            confidences = [decision.confidence for decision, _ in actor.decisions]
            if policy.spec.confidence and has_alarm(np.array(confidences)):
                result += ", with a false alarm"
            output.stderr.print(
                f"Episode {seed}: {result}; traced {actor.camera.traced_share - traced_before:.1f} "
                f"images in {time.process_time() - started_s:.0f} s"
            )
    return episodes, images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a policy file, or a shipped one such as reach")
    parser.add_argument("--episodes", type=at_least(1), default=30)
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the first episode")
    parser.add_argument("--probes", default=BLENDER_PROBES, metavar="DIR")
    parser.add_argument("--look-alike", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--sheet", type=Path, metavar="FILE", help="an image of what it saw")
    output.add_json_flag(parser)
    args = parser.parse_args()
    try:
        probes = find_files(args.probes, (".exr", ".hdr"), "light probes, as blender-data installs")
        seeds = range(args.seed, args.seed + args.episodes)
        episodes, images = measure(Policy(args.policy, "cpu"), probes, seeds, args.look_alike)
    except InputError as error:
        parser.error(str(error))
    if args.sheet:
        write_sheet(args.sheet, images, columns=min(10, len(images)))
    score = Score.of(episodes)
    if args.json:
        output.print_json(asdict(score))
    else:
        output.stdout.print(f"{args.policy}, path-traced: {score}", *score.details(), sep="\n")


if __name__ == "__main__":
    main()
