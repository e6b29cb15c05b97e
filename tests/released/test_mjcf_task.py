import gymnasium
import numpy as np

from t2rd_sim import tasks


class Post:
    """Written as the release's `Task` protocol asked."""

    action_axes, tool_length_m, finger_gap_m = "xy", 0.0, 0.0
    start_height_m, workspace_height_m = (0.03, 0.03), (0.02, 0.04)
    goal_rgb, goal_width_m, goal_landmarks_m = (0.0, 0.0, 1.0), 0.06, ((0.0, 0.0, 0.0),)
    tool_mjcf = '<geom class="solid" type="sphere" size="0.01" mass="0.01" material="peg"/>'
    goal_mjcf = '<geom class="solid" type="box" size="0.03 0.03 0.05" material="goal"/>'

    def __init__(self, scene):
        pass

    def succeeded(self, offset_m):
        return np.hypot(*offset_m[:2]) < 0.07

    def progress(self, offset_m):
        return 0.0

    def waypoint_m(self, offset_m):
        return (0.0, 0.0, 0.03)


def test_a_task_in_mjcf_is_drawn_touched_and_judged(monkeypatch):
    monkeypatch.setitem(tasks.TASKS, "post", Post)
    with gymnasium.make("t2rd/Reach-v0", task="post", look="plain") as env:
        image, _ = env.reset(seed=0)
        infos = [env.step(env.unwrapped.expert_action())[-1] for _ in range(30)]
    assert ((image[..., 2] > 100) & (image[..., :2].max(-1) < 30)).sum() > 5
    assert infos[-1]["is_success"] and infos[-1]["peak_force_n"] > 1
