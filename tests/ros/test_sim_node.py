import numpy as np
from own_arms import JOINTS, write_urdf
from rig import wait_for
from sensor_msgs.msg import Image, JointState
from stand_ins import write_policy
from trajectory_msgs.msg import JointTrajectory

from t2rd_core.cameras.encodings import decode
from t2rd_core.geometry.kinematics import Kinematics
from t2rd_core.runtime.images import prepare_image
from t2rd_sim.cell.cell import Cell
from t2rd_sim.env import CellEnv


def test_a_seed_is_the_same_episode_as_in_the_environment(rig):
    """Which is what lets a benchmark compare the two on few episodes."""
    with CellEnv("peg", image_size_px=48) as env:
        expected, _ = env.reset(seed=3)
    images, states = rig.listen(Image, "image"), rig.listen(JointState, "joint_states")
    rig.start("sim_node", task="peg", seed=3, width_px=128, height_px=96)
    wait_for(lambda: images and states, "the simulator")
    np.testing.assert_allclose(states[0].position, env.cell.joint_positions_rad, atol=1e-3)
    assert np.abs(prepare_image(decode(images[0]), 48).astype(int) - expected).mean() < 2


def test_the_users_arm_is_rebuilt_and_driven_by_trajectories(rig):
    urdf = write_urdf(rig.folder)
    own = {"robot": str(urdf), "tool_frame": "tool0", "scene": {"table_height_m": -0.1}}
    robot = Cell("reach", **own).robot
    model = write_policy(rig.folder / "six.onnx", robot=robot, env_settings=own)
    moved = urdf.rename(urdf.with_name("moved.urdf"))
    commands = rig.listen(JointTrajectory, "arm/trajectory")
    states = rig.listen(JointState, "joint_states")
    relaxed = {"refuse_frozen": False, "latch_faults": False}
    rig.start("policy_node", model=model, arm="sim", output="trajectory", **relaxed)
    simulated = {"look": "plain", "enable_service": "t2rd_policy/enable"}
    rig.start("sim_node", model=model, robot=str(moved), **simulated)
    tool = Kinematics(moved.read_text(), JOINTS, "link0", "tool0", robot.tool_offset_m)

    def tool_m(state):
        return tool.tool_pose(np.array(state.position)).position_m

    # The plain image is brighter than grey, on which the tiny policy asks for +x and +y.
    wait_for(lambda: states and (tool_m(states[-1]) - tool_m(states[0]))[:2].min() > 0.03, "a move")
    # The rig may discover the node later than the simulator does.
    assert tuple(wait_for(lambda: commands, "a command")[-1].joint_names) == JOINTS
    assert abs(tool_m(states[-1])[2] - (0.03 - 0.1)) < 0.005
