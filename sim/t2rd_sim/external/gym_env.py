"""Any Gymnasium environment with box actions, observed through what it renders."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from t2rd_core.errors import InputError
from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.settings.catalogue import GYM_LOOKS
from t2rd_sim import GYM_ID
from t2rd_sim.external.gym_robotics import register_robotics

MAX_EPISODE_STEPS = 1000  # of an environment that has no limit of its own
_SUPERSAMPLING = 4  # so that the size of a small object can be read from its pixels' shades
_SMALL_SHADOW_MAP_PX = 512
_USUAL_FPS = 30
_USUAL_OFFSET_M = 0.1
_OLD_API = "{} has the API of Gym before 0.26; in Gymnasium, {}"
_RENDERING = "the modes are metadata['render_modes'], and render_mode goes to __init__, not render"


class GymEnv(gymnasium.Env):
    """Actions run from -1 to 1. With `labels`, `info["state"]` is the environment's observation."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        gym_id: str,
        gym_arguments: dict[str, Any] | None = None,
        gym_camera: str | None = None,
        imports: Sequence[str] = (),
        look: str = GYM_LOOKS.training[0],
        image_size_px: int = 48,
        frames: int = 3,
        action_repeat: int = 1,
        labels: bool = False,
        render_mode: str | None = None,
    ) -> None:
        GYM_LOOKS.check(look)
        self._inner, self._actions = _make(gym_id, gym_arguments or {}, imports)
        self._mujoco = getattr(self._inner.unwrapped, "mujoco_renderer", None)
        if self._mujoco is not None:
            _set_up_mujoco(self._mujoco, gym_camera, _SUPERSAMPLING * image_size_px)
        elif gym_camera:
            raise InputError(f"gym_camera is for MuJoCo environments, and {gym_id} is none")
        self._id, self._size_px, self._repeat = gym_id, image_size_px, action_repeat
        self._stack, self._labels = FrameStack(frames), labels
        self.render_mode = render_mode
        fps = self._inner.metadata.get("render_fps") or _USUAL_FPS
        self.metadata = self.metadata | {"render_fps": fps / action_repeat}
        self.action_space = spaces.Box(-1.0, 1.0, (self._actions.low.size,), np.float32)
        shape = (image_size_px, image_size_px, 3 * frames)
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)
        if self._mujoco is None:
            self._observe()  # so that a wrong image is refused before a run takes its folder

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        observation, _ = self._inner.reset(seed=seed, options=options)
        self._stack.clear()
        return self._observe(), self._label(observation)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        low, high = self._actions.low, self._actions.high
        share = (np.clip(action, -1, 1).reshape(low.shape) + 1) / 2
        own_action = (low + share * (high - low)).astype(low.dtype).clip(low, high)
        total = 0.0
        for _ in range(self._repeat):
            observation, reward, terminated, truncated, info = self._inner.step(own_action)
            total += float(reward)
            if terminated or truncated:
                break
        success = info.get("is_success", info.get("success"))
        outcome = {} if success is None else {"is_success": bool(success)}
        return (
            self._observe(),
            total,
            bool(terminated),
            bool(truncated),
            outcome | self._label(observation),
        )

    def render(self) -> Any:
        return self._image if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._take_gl_context()
        self._inner.close()

    def _observe(self) -> np.ndarray:
        self._take_gl_context()
        try:
            image = np.ascontiguousarray(self._inner.render())
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"{self._id} cannot render: {error}") from None
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (3, 4):
            if "mode" in inspect.signature(self._inner.unwrapped.render).parameters:
                raise InputError(_OLD_API.format(self._id, _RENDERING))
            raise InputError(
                f"{self._id} renders {image.dtype} of shape {image.shape}; "
                "its render() should return uint8 RGB of shape [height, width, 3]"
            )
        self._image = image[..., :3]
        return self._stack.push(prepare_image(self._image, self._size_px))

    def _label(self, observation: Any) -> dict[str, Any]:
        """As in the cell, the state of a task with a goal starts with the offset from it."""
        if not self._labels:
            return {}
        state = np.asarray(spaces.flatten(self._inner.observation_space, observation))
        if isinstance(observation, dict) and "desired_goal" in observation:
            offset = observation["achieved_goal"] - observation["desired_goal"]
            state = np.concatenate([offset / _USUAL_OFFSET_M, state])
        return {"state": state.astype(np.float32)}

    def _take_gl_context(self) -> None:
        """Gymnasium's renderer would draw into that of whichever environment was made last."""
        if self._mujoco is not None and self._mujoco.viewer is not None:
            self._mujoco.viewer.make_context_current()


def _make(
    gym_id: str, arguments: dict[str, Any], imports: Sequence[str]
) -> tuple[gymnasium.Env, spaces.Box]:
    # The id may come from a file, and Gymnasium would import the module in `module:Name`.
    # Our own wrapper would import whatever its arguments name.
    if ":" in gym_id or gym_id == GYM_ID:
        raise InputError(f"the id {gym_id!r} could cause an import; use --import MODULE")
    for module in imports:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(f"--import {module}: {error}; install it or set PYTHONPATH") from None
    if gym_id not in gymnasium.registry or "gymnasium_robotics" in str(gymnasium.spec(gym_id)):
        register_robotics()
    try:
        limit = gymnasium.spec(gym_id).max_episode_steps or MAX_EPISODE_STEPS
    except gymnasium.error.Error as error:
        if gym_id in getattr(sys.modules.get("gym.envs.registration"), "registry", ()):
            raise InputError(
                f"{gym_id} is registered with the old package gym; port it to gymnasium"
            ) from None
        raise InputError(
            f"{error} If a package of yours registers {gym_id}, add --import MODULE"
        ) from None
    limit = arguments.get("max_episode_steps") or limit
    # Gymnasium's own time limit would trip over the old API before we can name it.
    fixed: dict[str, Any] = {"render_mode": "rgb_array", "disable_env_checker": True}
    fixed["max_episode_steps"] = -1
    try:
        env = gymnasium.make(gym_id, **arguments | fixed)
    except (gymnasium.error.Error, TypeError, ImportError) as error:
        if "unexpected keyword argument 'render_mode'" in str(error):
            raise InputError(_OLD_API.format(gym_id, _RENDERING)) from None
        raise InputError(f"cannot make {gym_id} with RGB rendering: {error}") from None
    if "render.modes" in env.metadata and "render_modes" not in env.metadata:
        raise InputError(_OLD_API.format(gym_id, _RENDERING))
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise InputError(f"{gym_id} has no render mode rgb_array, so there is nothing to see")
    actions = _bounded_actions(env, gym_id)
    if rule := _broken_rule(env, actions):
        raise InputError(_OLD_API.format(gym_id, rule))
    return gymnasium.wrappers.TimeLimit(env, limit), actions


def _broken_rule(env: gymnasium.Env, actions: spaces.Box) -> str | None:
    """Takes one step, since only what it returns tells the two APIs apart."""
    try:
        started: object = env.reset()
    except TypeError as error:
        if not re.search("unexpected keyword argument '(seed|options)'", str(error)):
            raise
        return "reset must take the keywords seed and options"
    if not (isinstance(started, tuple) and len(started) == 2 and isinstance(started[1], dict)):
        return "reset must return two values: the observation and a dict of info"
    if len(env.step((actions.low / 2 + actions.high / 2).astype(actions.dtype))) != 5:
        return "step must return five values: observation, reward, terminated, truncated and info"
    return None


def _bounded_actions(env: gymnasium.Env, gym_id: str) -> spaces.Box:
    actions = env.action_space
    if not isinstance(actions, spaces.Box) or not actions.is_bounded():
        raise InputError(f"{gym_id} acts in {actions}, and SAC needs a Box with finite bounds")
    return actions


def _set_up_mujoco(renderer: Any, camera: str | None, side_px: int) -> None:
    """The same view, drawn small: a CPU takes many times as long over the stock image."""
    from t2rd_sim.gl import check_display

    check_display()
    model = renderer.model
    if camera:
        names = [model.camera(index).name for index in range(model.ncam)]
        if camera not in names:
            raise InputError(f"there is no camera {camera!r}, only {', '.join(names) or 'none'}")
        renderer.camera_id = names.index(camera)
    renderer.width = renderer.height = side_px
    model.vis.global_.offwidth = model.vis.global_.offheight = side_px
    model.vis.quality.offsamples = 0
    model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, _SMALL_SHADOW_MAP_PX)
