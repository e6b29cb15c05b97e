"""Things that go wrong on a bench, staged on the simulated arm behind `t2rd.Controller`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from t2rd_core.control.supervisor import Mode
from t2rd_core.motion.targets import Command
from t2rd_core.runtime.policy import Policy
from t2rd_sim.as_node import NodeBench, NodeEpisode, Setup
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.cell import Cell
from t2rd_sim.env import CellEnv
from t2rd_sim.gl import mujoco
from t2rd_sim.tasks import TASKS

FINGER = "panda_finger_joint1"
RIGID = {"part_slip_force_n": 1000.0}
_GREY = {"rgba": (0.3, 0.3, 0.3, 1)}
# Half sizes and looks of what a mishap can put on the table. Each waits under the floor.
_PROPS: dict[str, tuple[tuple[float, ...], dict[str, Any]]] = {
    "part": ((0.015, 0.01, 0.035), {"material": "peg"}),
    "chip": ((0.015, 0.01, 0.035), _GREY),
    "cube": ((0.02, 0.02, 0.02), {"material": "peg"}),
    "pile": ((0.02, 0.02, 0.04), {"material": "peg"}),
    "lid": ((0.041, 0.041, 0.002), {"rgba": (0.3, 0.03, 0.03, 1)}),
    "block": ((0.04, 0.04, 0.1), _GREY),
}

Meddle = Callable[["Staged"], object]


@dataclass(frozen=True)
class Mishap:
    """`happens` is called once, as soon as `when` holds. The filters spoil signals from then on."""

    task: str
    errors: BenchErrors = BenchErrors()
    scene: dict[str, Any] = field(default_factory=dict)
    when: Meddle = lambda bench: True
    happens: Meddle = lambda bench: None
    joints: Callable[[Staged, dict[str, float]], dict[str, float]] = lambda bench, joints: joints
    force: Callable[[Staged, np.ndarray], np.ndarray | None] | None = None  # brings a sensor
    gripper: Callable[[float], float] = float
    homes: bool = False


class Staged(NodeBench):
    def __init__(self, mishap: Mishap, seed: int, setup: Setup, look: str) -> None:
        env = _env(mishap.task, look, tuple(mishap.scene.items()))
        env.errors = mishap.errors
        super().__init__(_policy(mishap.task), env, seed, setup)
        self._mishap, self._has_happened = mishap, False
        self.rng = np.random.default_rng(seed)
        self.meddle()

    @property
    def object_m(self) -> np.ndarray:
        return self.cell.data.body("object").xpos.copy()

    def put(self, prop: str, top_m: np.ndarray) -> None:
        """With the middle of its top at this place, and turned as the goal is."""
        data, index = self.cell.data, self.cell.model.body(f"prop_{prop}").mocapid[0]
        data.mocap_pos[index] = top_m - (0, 0, _PROPS[prop][0][2])
        data.mocap_quat[index] = data.mocap_quat[self.cell.model.body("goal").mocapid[0]]

    def put_object(self, place_m: Any) -> None:
        joint = self.cell.data.joint("object")
        joint.qpos, joint.qvel = (*place_m, 1, 0, 0, 0), 0

    def play(self) -> NodeEpisode:
        return self.home() if self._mishap.homes else self.run()

    def meddle(self) -> None:
        if not self._has_happened and self._mishap.when(self):
            self._has_happened = True
            self._mishap.happens(self)

    def joints(self) -> dict[str, float]:
        joints = super().joints()
        return self._mishap.joints(self, joints) if self._has_happened else joints

    def force_n(self) -> np.ndarray | None:
        if self._mishap.force is None:
            return super().force_n()
        force_n = self.cell.sensed_force_n() + self.rng.normal(0, 0.1, 3)
        return self._mishap.force(self, force_n) if self._has_happened else force_n

    def send(self, command: Command) -> None:
        if self._has_happened and command.gripper_position is not None:
            position = self._mishap.gripper(command.gripper_position)
            command = replace(command, gripper_position=position)
        super().send(command)


def stage(name: str, seed: int = 0, look: str = "unseen", **setup: Any) -> Staged:
    """`setup` has the keys of `Setup`, and any others go into the arm's file."""
    own = {key: setup.pop(key) for key in Setup.__dataclass_fields__ if key in setup}
    return Staged(MISHAPS[name], seed, Setup(setup, **own), look)


class _Env(CellEnv):
    """Its errors are chosen, sign and all, and not drawn."""

    errors = BenchErrors()

    def draw_errors(self) -> BenchErrors:
        return self.errors


@cache
def _policy(task: str) -> Policy:
    return Policy(task, "cpu")


@lru_cache(maxsize=4)
def _env(task: str, look: str, scene: tuple[tuple[str, Any], ...]) -> _Env:
    class WithProps(TASKS[task]):  # type: ignore[valid-type, misc]
        def build(self, spec: Any, goal: Any, tool: Any) -> None:
            super().build(spec, goal, tool)
            for name, (size_m, look) in _PROPS.items():
                body = spec.worldbody.add_body(name=f"prop_{name}", mocap=True, pos=(0, 0, -3))
                box = mujoco.mjtGeom.mjGEOM_BOX
                body.add_geom(spec.find_default("solid"), type=box, size=size_m, **look)

    settings = _policy(task).info.env_settings
    return _Env(WithProps, look, **settings | {"scene": settings.get("scene", {}) | dict(scene)})


def is_carrying(bench: Staged) -> bool:
    return bool(bench.object_m[2] > 0.04)


def is_low(bench: Staged) -> bool:
    return bench.controller.mode is Mode.RUNNING and bool(bench.cell.tool_position_m[2] < 0.05)


def _is_nearly_there(bench: Staged) -> bool:
    return is_carrying(bench) and bench.cell.task.error_m(bench.cell) < 0.03


def _in_goal(prop: str, top_m: float) -> Meddle:
    return lambda bench: bench.put(prop, bench.cell.goal_position_m + (0, 0, top_m))


def _object_from_goal(x_m: float, y_m: float) -> Meddle:
    return lambda bench: bench.put_object(bench.cell.goal_position_m + (x_m, y_m, 0))


def _move_goal(y_m: float) -> Meddle:
    def move(bench: Staged) -> None:
        cell: Cell = bench.cell
        towards_middle_m = (0, -math.copysign(y_m, cell.goal_position_m[1]))
        cell.place_goal(cell.goal_position_m[:2] + towards_middle_m, cell.goal_yaw_rad)

    return move


def _lose_part(bench: Staged) -> None:
    bench.cell.model.body("part").pos[2] = -3.0


def _remove_object(bench: Staged) -> None:
    bench.put_object((2.5, 2.5, 0))


def _only_in_bowl(bench: Staged) -> None:
    bench.put_object(bench.cell.goal_position_m + (0, 0, 0.005))


def _block_the_way_home(from_m: tuple[float, ...], top_m: tuple[float, ...]) -> Meddle:
    def block(bench: Staged) -> None:
        start_m = bench.robot.start_position_m
        bench.cell.reset(start_m + from_m, np.array([0.65, -0.2]))
        bench.arm.reset()
        bench.put("block", start_m + top_m)

    return block


def _wrong_finger(share: float) -> Callable[[Staged, dict[str, float]], dict[str, float]]:
    return lambda bench, joints: joints | {FINGER: 0.0} if bench.rng.random() < share else joints


_CHIP = Mishap("insert", scene=RIGID, happens=_in_goal("chip", 0.03))
_OF_INSERT = {
    "occupied": Mishap("insert", happens=_in_goal("part", 0.07)),
    "chip at the rim": Mishap("insert", happens=_in_goal("chip", 0.03)),
    "chip 10 mm down": Mishap("insert", happens=_in_goal("chip", 0.02)),
    "chip 15 mm down": Mishap("insert", happens=_in_goal("chip", 0.015)),
    "chip 17 mm down": Mishap("insert", happens=_in_goal("chip", 0.0125)),
    "hole too tight": Mishap("insert", scene={"clearance_m": 0.0002}),
    "fixture moves": Mishap("insert", when=is_low, happens=_move_goal(0.015)),
    **{
        f"{what} {mm:+} mm": Mishap("insert", BenchErrors(**{f"{what}_m": mm / 1000}))
        for what, sizes in (("table", (-25, -10, -5, 5, 10)), ("tool", (-25, -10, -6, 10)))
        for mm in sizes
    },
}
MISHAPS: dict[str, Mishap] = {
    **{task: Mishap(task) for task in ("reach", "peg", "insert", "pick")},
    **{f"insert, {name}": mishap for name, mishap in _OF_INSERT.items()},
    **{
        f"insert, {name}, rigid": replace(mishap, scene=mishap.scene | RIGID)
        for name, mishap in _OF_INSERT.items()
    },
    "insert, part gone": Mishap("insert", when=is_low, happens=_lose_part),
    "insert, sensor at zero": replace(_CHIP, force=lambda bench, force_n: np.zeros(3)),
    "insert, sensor has z late": replace(
        _CHIP, force=lambda bench, force_n: force_n * (1, 1, 1 if bench.run_s else math.nan)
    ),
    "insert, sensor sticks": Mishap("insert", when=is_low, force=lambda bench, _: np.ones(3)),
    "insert, sensor loses z": Mishap(
        "insert", when=is_low, force=lambda bench, force_n: force_n * (1, 1, math.nan)
    ),
    "peg, lid": Mishap("peg", happens=_in_goal("lid", 0.062)),
    "peg, table +10 mm": Mishap("peg", BenchErrors(table_m=0.01)),
    "peg, table +20 mm": Mishap("peg", BenchErrors(table_m=0.02)),
    "peg, table -20 mm": Mishap("peg", BenchErrors(table_m=-0.02)),
    "peg, tool -25 mm": Mishap("peg", BenchErrors(tool_m=-0.025)),
    "pick, a second cube in the bowl": Mishap("pick", happens=_in_goal("cube", 0.044)),
    "pick, a pile in the bowl": Mishap("pick", happens=_in_goal("pile", 0.084)),
    "pick, the only cube in the bowl": Mishap("pick", happens=_only_in_bowl),
    "pick, no cube": Mishap("pick", happens=_remove_object),
    "pick, cube taken": Mishap("pick", when=is_carrying, happens=_remove_object),
    "pick, cube beside the bowl": Mishap("pick", happens=_object_from_goal(0, 0.098)),
    "pick, cube behind the bowl": Mishap("pick", happens=_object_from_goal(-0.095, 0)),
    "pick, cube falls short": Mishap(
        "pick", when=_is_nearly_there, happens=_object_from_goal(-0.095, 0)
    ),
    "pick, bowl moves": Mishap("pick", when=is_carrying, happens=_move_goal(0.1)),
    "pick, table +15 mm": Mishap("pick", BenchErrors(table_m=0.015)),
    **{
        f"pick, cube of {mm} mm": Mishap("pick", BenchErrors(object_scale=mm / 40))
        for mm in (30, 35, 43, 50)
    },
    **{
        f"pick, fingers read {mm:+} mm": Mishap("pick", BenchErrors(finger_gap_m=mm / 1000))
        for mm in (-8, 4)
    },
    "pick, wrong finger readings": Mishap("pick", when=is_carrying, joints=_wrong_finger(0.2)),
    "pick, fingers jam": Mishap("pick", gripper=lambda position: max(position, 0.021)),
    "pick, fingers stay shut": Mishap("pick", when=is_carrying, gripper=lambda position: 0.0),
    "homing, blocked beside": Mishap(
        "peg", happens=_block_the_way_home((0, 0.15, 0), (0, 0.04, 0.03)), homes=True
    ),
    "homing, blocked ahead": Mishap(
        "peg", happens=_block_the_way_home((0.15, 0, 0), (0.04, 0, 0.03)), homes=True
    ),
    "homing, blocked below": Mishap(
        "peg", happens=_block_the_way_home((0, 0, 0.1), (0, 0, 0.04)), homes=True
    ),
}
