"""Drive the simulated Panda with `t2rd.Controller`, as you would drive an arm without ROS.

python examples/simulated_arm.py [POLICY]
"""

import itertools
import sys

import t2rd
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.policy import Policy
from t2rd_sim.factory import rebuild_env

policy = Policy(sys.argv[1] if len(sys.argv) > 1 else "reach")
with rebuild_env(policy.info, look="random") as env:
    env.reset(seed=0)
    cell = env.unwrapped.cell
    # A rendered image has no noise, so it must not be taken for a frozen camera.
    controller = t2rd.Controller(
        policy, arm="sim", urdf=cell.arm.urdf(), output="trajectory", refuse_frozen=False
    )
    controller.enable(0.0, wait=True)
    for tick in itertools.count():
        image = env.unwrapped.observe()[0] if tick % 5 == 0 else None
        command = controller.step(tick * TICK_S, image, cell.joint_positions_rad)
        if command and command.joints_rad is not None:
            cell.set_joint_targets(command.joints_rad)
        cell.advance(TICK_S)
        if not controller.is_busy:
            break
    print(controller.outcome)
    print("Really at the goal:", cell.succeeded())
