import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from t2rd_core.errors import InputError
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.loop import label_keywords
from t2rd_sim import GYM_ID
from t2rd_sim.factory import make_env


class Dial(gymnasium.Env):
    """Shows its last action as a grey level, and never ends."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space = spaces.Discrete(3)

    def __init__(self, render_mode=None, high=200.0):
        self.render_mode, self.action_space = render_mode, spaces.Box(100.0, high, (1, 2))

    def reset(self, *, seed=None, options=None):
        self._level = 0
        return 1, {}

    def step(self, action):
        assert action in self.action_space
        self._level = action[0, 1]
        return 2, 1.5, False, False, {"success": np.float32(self._level > 150)}

    def render(self):
        return np.full((30, 50, 3), self._level, np.uint8)


gymnasium.register("Dial-v0", Dial)


def test_actions_are_scaled_and_images_stacked():
    with make_env(GYM_ID, gym_id="Dial-v0", image_size_px=16, frames=2, action_repeat=400) as env:
        env.reset(seed=0)
        image, reward, _, truncated, info = env.step(np.array([-1.0, 0.5]))
        assert image[0, 0].tolist() == [0] * 3 + [175] * 3 and image in env.observation_space
        assert (reward, truncated, info) == (600, False, {"is_success": True})
        assert [env.step(np.ones(2))[3] for _ in range(2)] == [False, True]


def test_two_fetch_environments_side_by_side_each_draw_their_own_goal():
    settings = resolve({"task": "gym:FetchReachDense-v4", "protocol": "deployment"})
    first = make_env(GYM_ID, **settings.training_env, **label_keywords(settings))
    alone, _ = first.reset(seed=1)
    with make_env(GYM_ID, **settings.policy_env | {"image_size_px": 16}) as second:
        assert second.reset(seed=2)[1] == {}
        assert (first.reset(seed=1)[0] == alone).all()
    assert (first.reset(seed=2)[0] != alone).any()
    info = first.reset(seed=1)[1]
    for _ in range(settings.training_episode_steps):
        *_, truncated, info = first.step(np.append(-info["state"][:3], 0))
    assert truncated and info["is_success"]
    first.close()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gym_id": "CartPole-v1"}, "Discrete.*needs a Box"),
        ({"gym_id": "Dial-v0", "gym_arguments": {"high": np.inf}}, "finite bounds"),
        ({"gym_id": "Dial-v0", "gym_arguments": {"hihg": 1}}, "hihg"),
        ({"gym_id": "Dail-v0"}, "Did you mean.*Dial.*--import"),
        ({"gym_id": "Dial-v0", "imports": ["no_such_module"]}, "--import no_such_module"),
        ({"gym_id": "FetchReach-v4", "gym_camera": "top"}, "only head_camera_rgb"),
    ],
)
def test_an_environment_that_cannot_serve_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        make_env(GYM_ID, **settings)


@pytest.mark.parametrize(
    ("old", "rule"),
    [
        ({"step": lambda self, action: (2, 1.5, False, {})}, "step must return five values"),
        ({"reset": lambda self, **_: np.zeros(2)}, "reset must return two values"),
        ({"reset": lambda self: 1}, "reset must take the keywords seed"),
        ({"render": lambda self, mode="human": None}, "render_mode goes to __init__"),
        ({"metadata": {"render.modes": ["rgb_array"]}}, "render_modes"),
        ({"__init__": lambda self: None}, "render_mode goes to __init__"),
    ],
)
def test_the_old_api_is_named_before_any_episode(old, rule, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Old-v0", EnvSpec("Old-v0", type("Old", (Dial,), old)))
    with pytest.raises(InputError, match=f"Old-v0 has the API of Gym before 0.26.*{rule}"):
        make_env(GYM_ID, gym_id="Old-v0")


def test_an_id_never_causes_an_import(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="--import"):
        resolve({"task": "gym:planted:Dial-v0"})
    with pytest.raises(InputError, match="--import"):
        make_env(GYM_ID, gym_id="planted:Dial-v0")
    with pytest.raises(InputError, match="--import"):
        make_env(GYM_ID, gym_id=GYM_ID, gym_arguments={"gym_id": "Dial-v0", "imports": ["planted"]})
    assert "planted" not in sys.modules
