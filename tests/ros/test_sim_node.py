import numpy as np
from rig import wait_for
from sensor_msgs.msg import Image, JointState

from t2rd_core.runtime.encodings import decode
from t2rd_core.runtime.images import prepare_image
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
