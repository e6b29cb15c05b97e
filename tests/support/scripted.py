"""Episodes that a task's own script drives, in physics alone."""

from t2rd_sim.cell.description import CONTROL_RATE_HZ
from t2rd_sim.env import CellEnv


def blind_env(task, **keywords):
    """Its images are tiny, since only the script acts."""
    return CellEnv(task, "plain", image_size_px=16, **keywords)


def play(env, seed, act=None, meddle=lambda time_s: None):
    """Whether it succeeded, and the peak force. It ends a second after its first success."""
    env.reset(seed=seed)
    peak_n, successes = 0.0, 0
    for step in range(env.cell.task.episode_steps):
        meddle(step / CONTROL_RATE_HZ)
        info = env.step((act or env.expert_action)())[-1]
        peak_n, successes = max(peak_n, info["peak_force_n"]), successes + info["is_success"]
        if successes > CONTROL_RATE_HZ:
            break
    return info["is_success"], peak_n
