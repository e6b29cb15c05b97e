"""Chain two policies in one program: pick-any fetches a part, and insert puts it into its fixture.

python examples/pick_and_insert.py [EPISODES]

The robot's drivers are those of pick_and_place.py.
"""

import sys

from pick_and_place import SimulatedRobot, drive

import t2rd
from t2rd_sim.env import CellEnv
from t2rd_sim.tasks.pick_and_insert import PickAndInsert


def pick_and_insert(robot, controller: t2rd.Controller, insert: t2rd.Policy, part_px) -> None:
    # Insert expects the part to stick out of the fingers by this much.
    length_m = insert.info.robot.held_length_m
    controller.enable(robot.now_s(), wait=True, object_px=part_px, grasp_height_m=length_m)
    drive(robot, controller)
    if not controller.outcome.arrived:
        return
    controller.switch(insert)  # the gripper keeps the part
    controller.home(robot.now_s(), wait=True)
    drive(robot, controller)
    if controller.outcome is None:  # homing has an outcome only if it failed
        controller.enable(robot.now_s(), wait=True)
        drive(robot, controller)


def main(episodes: str = "1") -> None:
    pick_any, insert = t2rd.Policy("pick-any"), t2rd.Policy("insert")
    with CellEnv(PickAndInsert, "unseen", **pick_any.info.env_settings) as env:
        for seed in range(int(episodes)):
            env.reset(seed=seed)
            urdf = env.cell.arm.urdf()
            controller = t2rd.Controller(
                pick_any, arm="sim", urdf=urdf, output="trajectory", refuse_frozen=False
            )
            pick_and_insert(SimulatedRobot(env), controller, insert, env.points()["object_px"])
            print(f"{controller.outcome}. Really inserted: {env.cell.succeeded()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
