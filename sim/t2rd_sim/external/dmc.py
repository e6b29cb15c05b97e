"""A dm_control task, seen through its first camera, as a Gymnasium environment."""

from __future__ import annotations

from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from t2rd_core.errors import InputError
from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.settings.catalogue import BENCHMARK_REPEATS
from t2rd_sim.external.dmc_looks import Backdrop, Painter
from t2rd_sim.gl import check_display, mujoco
from t2rd_sim.rendering.renderer import Renderer

# The looks key on single pixels, which would fringe a pole that is one pixel wide. So a smaller
# image is drawn at the benchmark's own size, and scaled down.
BENCHMARK_SIZE_PX = 84
RENDER_SIZE_PX = 320
_SMALL_SHADOW_MAP_PX = 512  # the stock 2048 takes most of the time when a CPU draws


class BenchmarkEnv(gymnasium.Env):
    """An episode has 1,000 simulator steps, and the rewards of a repeated action add up."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        task: str,
        look: str = "train",
        videos: str | None = None,
        image_size_px: int = BENCHMARK_SIZE_PX,
        frames: int = 3,
        action_repeat: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._videos, self._size_px = videos, image_size_px
        self._drawn_px = max(image_size_px, BENCHMARK_SIZE_PX)
        self._backdrop = Backdrop(look, videos, self._drawn_px)
        self._repeat = action_repeat or BENCHMARK_REPEATS[task]
        check_display()
        self._control = _load(task)
        self.physics = self._control.physics
        self.render_mode = render_mode
        step_s = self._control.control_timestep() * self._repeat
        self.metadata = self.metadata | {"render_fps": 1 / step_s}
        if image_size_px < BENCHMARK_SIZE_PX:
            self.physics.model.vis.quality.shadowsize = _SMALL_SHADOW_MAP_PX
        self._renderer = Renderer(self.physics.model.ptr)
        self._painter = Painter(self.physics.model.ptr, self._renderer)
        self._stack = FrameStack(frames)
        self._poses: deque[np.ndarray] = deque(maxlen=frames)
        self.action_space = spaces.Box(-1.0, 1.0, self._control.action_spec().shape, np.float32)
        shape = (image_size_px, image_size_px, 3 * frames)
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # Separate streams, so that a seed gives the same start in every look.
        task_seed, look_seed = self.np_random.integers(2**32, size=2)
        self._control.task.random.seed(task_seed)
        self._control.reset()
        self._dress(np.random.default_rng(look_seed), seed)
        self._poses.clear()
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not np.isfinite(action).all():
            raise ValueError(f"the action {action} is not finite")
        reward = 0.0
        for _ in range(self._repeat):
            outcome = self._control.step(np.clip(action, -1, 1))
            reward += outcome.reward
            if outcome.last():
                break
        return self._observe(), float(reward), False, outcome.last(), {}

    def redraw(self, look: str, seed: int) -> np.ndarray:
        """The present stack in a new draw of a look, in which the environment then stays."""
        self._backdrop = Backdrop(look, self._videos, self._drawn_px)
        self._dress(np.random.default_rng(seed), seed)
        data = mujoco.MjData(self.physics.model.ptr)
        for pose in self._poses:
            data.qpos[:] = pose
            mujoco.mj_fwdPosition(self.physics.model.ptr, data)
            stack = self._stack.push(self._image(data))
        return stack

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        image = self._renderer.render(self.physics.data.ptr, RENDER_SIZE_PX, RENDER_SIZE_PX)
        return self._backdrop.behind(image)

    def close(self) -> None:
        self._renderer.close()

    def _dress(self, rng: np.random.Generator, seed: int | None) -> None:
        self._painter.paint(self._backdrop.look, rng)
        self._backdrop.begin_episode(rng, seed)
        self._stack.clear()

    def _observe(self) -> np.ndarray:
        self._poses.append(self.physics.data.qpos.copy())
        return self._stack.push(self._image(self.physics.data.ptr))

    def _image(self, data: Any) -> np.ndarray:
        self._backdrop.advance()
        image = self._renderer.render(data, self._drawn_px, self._drawn_px)
        return prepare_image(self._backdrop.behind(image), self._size_px)


def _load(task: str) -> Any:
    try:
        from dm_control import suite
    except ModuleNotFoundError:
        raise InputError(f"{task} needs dm_control; run `pip install dm_control`") from None
    return suite.load(*task.split("-"))
