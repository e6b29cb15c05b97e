"""A task in the cell as a Gymnasium environment."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from t2rd_core.runtime.images import FrameStack, prepare_image
from t2rd_core.runtime.limits import TICK_S
from t2rd_core.runtime.spec import IMAGE, TOOL_YAW, WRIST_IMAGE
from t2rd_core.settings.randomisation import Variation, check_factors
from t2rd_sim.cell.bench_errors import BenchErrors
from t2rd_sim.cell.cell import Cell
from t2rd_sim.cell.description import CONTROL_RATE_HZ
from t2rd_sim.datasets.free_poses import SUPERSAMPLING, PoseSampler
from t2rd_sim.labels import JUST_OUTSIDE, Labeller
from t2rd_sim.meshes import DRAWING, FACES
from t2rd_sim.randomisation.appearance import Appearance
from t2rd_sim.randomisation.looks import Look, plain_appearance, random_light
from t2rd_sim.randomisation.randomiser import Randomiser, Response
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.rendering.sensor import expose
from t2rd_sim.rendering.visibility import goal_shape
from t2rd_sim.tasks import Task
from t2rd_sim.tasks.pick_any import PickAny

TICKS_PER_STEP = round(1 / (CONTROL_RATE_HZ * TICK_S))
RENDER_SIZE_PX = 320
_OF_GRASPING = ("object_size_error", "finger_error_m")
_HARD_IMPACT_N = 30.0
_NEAR_MISS_SHARE = 0.2  # of an impact's cost; without it, the best path would graze what is hard
_STEPS_AFTER_SUCCESS = 10


class CellEnv(gymnasium.Env):
    """An action is the tool's velocity as a share of the top speed (docs/reference/tasks.md).

    With `paired`, `info["paired_image"]` is the same state from the same camera in a new
    appearance. In `hidden_share` of those steps, both images leave out the tool or the goal, as
    `info["paired_shown"]` marks. With `labels`, `info` has the true `state` and the `keypoints` in
    the image, and the `more_labels` that `Labeller` describes. With `plain_episodes`, the
    observation has the plain look and of the variation only the camera's errors, so that the pair
    alone is styled. With `backdrop` too, its scenery has one colour.
    In `nominal_share` of the episodes, the camera's pose and the arm's response are not varied.
    With `for_imitation`, each step has a new appearance, and an episode ends soon after success.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_RATE_HZ}

    def __init__(
        self,
        task: str | type[Task],
        look: str = "random",
        textures: str | None = None,
        image_size_px: int = 48,
        frames: int = 1,
        proprio: bool = False,
        paired: bool = False,
        labels: bool = False,
        near_start_share: float = 0.0,
        variation: dict[str, float] | None = None,
        variation_at_bounds: bool = False,
        render_mode: str | None = None,
        robot: str | None = None,
        tool_frame: str | None = None,
        base_frame: str | None = None,
        scene: str | dict[str, Any] | None = None,
        drawing: int = DRAWING,
        faces: int = FACES,
        more_labels: Sequence[str] = (),
        impact_cost: float = 0.0,
        texture_share: float = 1.0,
        plain_episodes: bool = False,
        nominal_share: float = 0.0,
        for_imitation: bool = False,
        tolerant: bool = True,
        any_camera_share: float = 0.0,
        hidden_share: float = 0.0,
        backdrop: bool = False,
    ) -> None:
        bounds = Variation.checked(variation or {}, "variation")
        make_cell = partial(
            Cell, task, robot, tool_frame, base_frame, scene, drawing, faces, tolerant
        )
        self.cell = make_cell()
        self.robot = self.cell.robot
        check_factors(filter(bounds.model_dump().get, _OF_GRASPING), self.robot)
        self._look = Look(look, textures, self.robot.goal_rgb, texture_share)
        self._pair_look = Look("random", textures, self.robot.goal_rgb, texture_share)
        held_rgb = [self.cell.task.held_rgb] * bool(self.cell.task.tool_length_m)
        things_rgb = [self.robot.goal_rgb, *held_rgb] if backdrop else []
        self._plain = plain_appearance(things_rgb) if plain_episodes else None
        self._randomiser = Randomiser(
            bounds, self.cell.scene, variation_at_bounds, goal_shape(self.cell)
        )
        self.render_mode = render_mode
        self._camera = Camera(self.cell)
        self._labeller = Labeller(
            more_labels,
            self.cell,
            self._camera,
            self._randomiser,
            lambda: PoseSampler(make_cell(), bounds, self._look, image_size_px, any_camera_share),
        )
        self._limiter = self.robot.limiter()
        self._yaw_limiter, self._for_imitation = self.robot.yaw_limiter(), for_imitation
        image_size_px = max(image_size_px, self.cell.task.least_image_px)
        self._size_px, self._nominal_share = image_size_px, nominal_share
        self._near_start_share, self._impact_cost = near_start_share, impact_cost
        self._proprio, self.paired, self._labels = proprio, paired, labels
        self._hidden_share = hidden_share
        self._wrist_labels: dict[str, np.ndarray] = {}
        self._frames: dict[str, FrameStack] = defaultdict(partial(FrameStack, frames))

        entries = len(self.robot.action_axes) + len(self.robot.extra_actions)
        self.action_space = spaces.Box(-1.0, 1.0, (entries,), np.float32)
        shape = (image_size_px, image_size_px, 3 * frames)
        inputs: dict[str, Any] = {
            name: spaces.Box(0, 255, shape, np.uint8) for name in self.cell.mounts
        }
        for name, value in self._readings().items():
            bound = np.pi if name == TOOL_YAW else 1.5
            inputs[name] = spaces.Box(-bound, bound, value.shape, np.float32)
        self.observation_space = spaces.Dict(inputs) if len(inputs) > 1 else inputs[IMAGE]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Separate streams, so that a seed gives the same episode whatever else is drawn.
        task_rng, look_rng, self._sensor_rng, self._pair_rng = (
            np.random.default_rng(child) for child in self.np_random.integers(2**63, size=4)
        )
        self.cell.set_errors(self.draw_errors())
        self.cell.start_episode(task_rng)
        self.response = self._randomiser.response(task_rng)
        if task_rng.random() < self._near_start_share:
            self.cell.move_near_goal(task_rng)
        appearance = self._look.sample(look_rng)
        if self._nominal_share and look_rng.random() < self._nominal_share:
            self.response = Response()
        else:
            appearance = replace(
                appearance, camera=self._randomiser.camera(appearance.camera, look_rng)
            )
        self.appearance = self._randomiser.style(appearance, look_rng)
        self._pair = self.appearance
        if self._plain:
            self.appearance = replace(self._plain, camera=appearance.camera)

        self._steps = self._successful_steps = 0
        self._limiter.reset()
        self._yaw_limiter.reset()
        self._velocity_m_s, self._yaw_rate_rad_s = np.zeros(3), 0.0
        rest: tuple[np.ndarray, float, bool | None] = (np.zeros(3), 0.0, None)
        self._in_transit = deque([rest] * round(self.response.delay_s / TICK_S))
        self._recent_commands_m_s = deque([np.zeros(3)] * 2, maxlen=2)
        self._frames.clear()
        self._labeller.begin(self._pair_rng)
        return self.observe()

    def draw_errors(self) -> BenchErrors:
        """How the bench is built in the episode that is being set up."""
        return self._randomiser.bench(self._sensor_rng, len(self.robot.joint_names))

    def act(self, action: np.ndarray) -> np.ndarray:
        """The physics of one step, with no images. Gives the action as it was carried out."""
        if not np.isfinite(action).all():
            raise ValueError(f"the action {action} is not finite")
        action = np.clip(action, -1.0, 1.0, dtype=float)
        desired_m_s = self.robot.velocity_m_s(action[: len(self.robot.action_axes)])
        self._recent_commands_m_s.append(desired_m_s)
        desired = (desired_m_s, self.robot.yaw_rate_rad_s(action), self.robot.opens(action))
        for _ in range(TICKS_PER_STEP):
            self._in_transit.append(desired)
            self._tick(*self._in_transit.popleft())
        return action

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action, task = self.act(action), self.cell.task
        self._steps += 1
        if self._for_imitation:
            rng = self._pair_rng
            self.appearance = self._randomiser.style(self._look.after(self.appearance, rng), rng)
        observation, info = self.observe()
        reward = float(task.reward(self.cell, action))
        reward -= float(info.get("impact_cost", 0.0))
        self._successful_steps += self._for_imitation and info["is_success"]
        is_over = self._steps >= task.episode_steps or self._successful_steps > _STEPS_AFTER_SUCCESS
        return observation, reward, False, is_over, info

    def redraw(self, look: str, seed: int) -> Any:
        """The present state, at rest, in a new draw of a look but from the same camera pose."""
        appearance = Look(look, goal_rgb=self.robot.goal_rgb).sample(np.random.default_rng(seed))
        self.appearance = replace(appearance, camera=self.appearance.camera)
        for name in self.cell.mounts:
            self._frames[name].clear()
        return self.observe()[0]

    def render(self) -> Any:
        if self.render_mode != "rgb_array":
            return None
        self._camera.show(self.appearance)
        return self._camera.render(RENDER_SIZE_PX, RENDER_SIZE_PX)

    def close(self) -> None:
        self._labeller.close()
        self._camera.close()

    def expert_action(self) -> np.ndarray:
        """What a scripted controller that knows the true state would do."""
        return np.asarray(self.cell.task.expert(self.cell), np.float32)

    def points(self) -> dict[str, Any]:
        """What a user would click for pick-any, as `Controller.enable` takes it."""
        if not isinstance(task := self.cell.task, PickAny):
            return {}
        body, place_m = task.pointed_at()
        self._camera.show(self.appearance)
        self._camera.render(self._size_px, self._size_px)
        points = {"object_px": self._camera.pixel_on(body)}
        if place_m is not None:
            place = self._camera.pinhole().project(place_m)
            points["goal_px"] = ((place + 1) * self._size_px - 1) / 2
        return points

    def _tick(self, desired_m_s: np.ndarray, desired_rad_s: float, opens: bool | None) -> None:
        cell, gain = self.cell, self.response.speed_gain
        if opens is not None:
            cell.set_gripper(1.0 if opens else -1.0)
        command = self._limiter.step(desired_m_s, cell.reported_tool_m, TICK_S)
        share = TICK_S / (TICK_S + self.response.lag_s)
        self._velocity_m_s += share * (gain * command - self._velocity_m_s)
        if self.robot.max_yaw_rad:
            rate_rad_s = self._yaw_limiter.step(desired_rad_s, cell.reported_yaw_rad, TICK_S)
            self._yaw_rate_rad_s += share * (gain * rate_rad_s - self._yaw_rate_rad_s)
        cell.move_tool(self._velocity_m_s, TICK_S, self._yaw_rate_rad_s)
        cell.advance(TICK_S)

    def _readings(self) -> dict[str, np.ndarray]:
        return self.cell.readings() if self._proprio else {}

    def observe(self) -> tuple[Any, dict[str, Any]]:
        """Take the next images of the cell as it stands, in `appearance`."""
        hidden = self._draw_hidden()
        appearance = replace(self.appearance, hidden=(hidden,)) if hidden else self.appearance
        inputs = self._images(appearance, self._sensor_rng) | self._readings()
        info: dict[str, Any] = {
            "is_success": self.cell.succeeded(),
            "speed_m_s": float(np.linalg.norm(self._velocity_m_s)),
            "error_m": float(self.cell.task.error_m(self.cell)),
            "peak_force_n": self.cell.take_peak_force_n(),
        }
        if self._impact_cost:
            share = min(1.0, info["peak_force_n"] / _HARD_IMPACT_N)
            share = max(share, _NEAR_MISS_SHARE * self.cell.task.near_miss(self.cell))
            info["impact_cost"] = np.array(self._impact_cost * share, np.float32)
        if self.paired:
            info |= self._paired_view(hidden)
        if self._labels:
            info["state"] = self._state()
            places = self._camera.pinhole().project(self.cell.landmarks_m())
            info["keypoints"] = places.clip(-JUST_OUTSIDE, JUST_OUTSIDE).astype(np.float32)
            info |= self._labeller.labels(info["keypoints"], self._pair_rng) | self._wrist_labels
        return (inputs if len(inputs) > 1 else inputs[IMAGE]), info

    def _images(
        self, appearance: Appearance, rng: np.random.Generator, prefix: str = ""
    ) -> dict[str, np.ndarray]:
        self._camera.show(appearance)
        side_px, stacks = (
            self._size_px * (1 if self.cell.task.least_image_px else SUPERSAMPLING),
            {},
        )
        for name in reversed(self.cell.mounts):  # labels go by the last one
            drawn = self._camera.render(side_px, side_px, name)
            if name == WRIST_IMAGE:
                self._wrist_labels = self._labeller.of_wrist()
            image = expose(prepare_image(drawn, self._size_px), appearance.sensor, rng)
            stacks[prefix + name] = self._frames[prefix + name].push(image)
        return stacks

    def _draw_hidden(self) -> str | None:
        share = self._hidden_share * self.paired
        if not share or self._pair_rng.random() >= share:
            return None
        parts = ["goal"] * 3 + ["arm"] + ["peg"] * bool(self.cell.task.tool_length_m)
        return parts[self._pair_rng.integers(len(parts))]

    def _paired_view(self, hidden: str | None) -> dict[str, np.ndarray]:
        rng, self._pair = self._pair_rng, self._next_pair()
        if not self._hidden_share:
            return self._images(self._pair, rng, prefix="paired_")
        appearance = self._randomiser.hiding(self._pair, hidden, rng) if hidden else self._pair
        shown = np.array([hidden in (None, "goal"), hidden != "goal"], np.float32)
        return self._images(appearance, rng, prefix="paired_") | {"paired_shown": shown}

    def _next_pair(self) -> Appearance:
        """The table, which fills most of the image, is new; older tables move outwards."""
        rng, old = self._pair_rng, self._pair
        texture = partial(self._pair_look.surface, rng)
        if self._steps == 0:
            old = replace(old, table=texture(), floor=texture())
        new = Appearance(texture(), old.table, old.floor, random_light(rng), old.camera)
        return self._randomiser.style(new, rng)

    def _state(self) -> np.ndarray:
        """All that the future depends on, each part scaled to about 1."""
        top_speed_m_s, response = self.robot.max_speed_m_s, self.response
        parts = (
            self.cell.task.state(self.cell),
            self._velocity_m_s / top_speed_m_s,
            *(desired_m_s / top_speed_m_s for desired_m_s in self._recent_commands_m_s),
            np.array(
                [response.delay_s / 0.2, response.lag_s / 0.1, (response.speed_gain - 1) / 0.3]
            ),
        )
        return np.concatenate(parts).astype(np.float32)
