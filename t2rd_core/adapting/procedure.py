"""The steps of adapting, and the check that decides which policy is handed back."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium
import numpy as np
import torch

from t2rd_core.adapting import labelling
from t2rd_core.adapting.camera_fit import LEAST_MATCH, CameraFit, fit_camera
from t2rd_core.adapting.control_tuning import tune_control
from t2rd_core.adapting.detector_tuning import TrainingSet, tune_detector
from t2rd_core.adapting.footage import Footage
from t2rd_core.adapting.held_out import Accuracy, HeldOutSet
from t2rd_core.adapting.network import Network
from t2rd_core.adapting.twin import Layers, Twin
from t2rd_core.calibration.advice import Correction, with_camera
from t2rd_core.cameras.perception import robot_of
from t2rd_core.evaluation import Score, run_episode
from t2rd_core.geometry.pinhole import Pinhole
from t2rd_core.runtime.images import prepare_image
from t2rd_core.runtime.metadata import PolicyInfo
from t2rd_core.runtime.parts import CameraSpec
from t2rd_core.runtime.policy import Policy
from t2rd_core.runtime.spec import IMAGE
from t2rd_core.settings.scene import Scene

# Half of what training randomises. Within these the trained actor is as good as a new one.
_SAME_CAMERA = {"camera_shift_m": 0.03, "camera_tilt_deg": 3.0, "camera_roll_deg": 1.5}
_SAME_LENS_DEG = 1.0
# For each step of tuning.
_SIMULATED, _TABLES, _FREE_ARMS, _CONTROL_STEPS = 1.5, 0.7, 0.4, 3
_LEAST_LAYERS = 12


@dataclass(frozen=True)
class Options:
    steps: int
    episodes: int
    seed: int = 0
    t2rd_losses: bool = True
    may_show_goal: bool = True


@dataclass(frozen=True)
class Scores:
    held_out: Accuracy
    simulation: Score

    def is_no_worse_than(self, other: Scores) -> bool:
        rates = (self.simulation.success_rate or 0.0, other.simulation.success_rate or 0.0)
        return (
            self.held_out.total_error_mm <= other.held_out.total_error_mm and rates[0] >= rates[1]
        )


@dataclass(frozen=True)
class Adapted:
    content: bytes  # of the policy file to hand back
    before: Scores
    after: Scores  # of `content`
    rejected: Scores | None  # of the tuned policy, if `content` is the given one
    frames: dict[str, int]  # how many were learned from, and held out
    camera: CameraFit | None
    scene: Scene | None  # with that camera
    warnings: list[str]


def adapt(
    policy: Policy,
    network: Network,
    footage: Footage,
    twin: Twin,
    make_env: Callable[[PolicyInfo], gymnasium.Env],
    options: Options,
    say: Callable[[str], None],
) -> Adapted:
    """`network` is the policy's, and is changed. `make_env` gives the simulation to score in."""
    torch.manual_seed(options.seed)
    rng, robot = np.random.default_rng(options.seed), robot_of(policy)
    learned, held_out = footage.split()
    warnings = [f"{count} frames were dropped: {why}" for why, count in footage.skipped.items()]
    info, view = replace(policy.info, results={}, tolerance={}), robot.camera.pinhole
    camera = scene = None
    if footage.joint_log:
        say("Finding the camera.")
        camera = fit_camera(policy, twin, learned)
        if camera.match < LEAST_MATCH:
            camera = None
            warnings.append(
                "no camera puts the arm where the joints have it, so they were left out; check "
                "that the camera stood still and saw the hand, and that this is the trained arm"
            )
    if camera:
        view = camera.view
        scene = with_camera(twin.scene, view.pose, view.fov_deg)
        has_moved = _has_moved(view, robot.camera.pinhole)
        if policy.takes_cameras or network.actor:
            info = _with_camera(info, view, scene)
        elif has_moved:
            warnings.append("this policy knows one camera pose, and the camera stands elsewhere")
        if network.actor and has_moved:
            tune_control(network, twin, robot, view, _CONTROL_STEPS * options.steps, rng)

    say("Rendering.")
    labeller = _Labeller(policy, twin, view, camera, learned.background, options)
    training_set, held_out_set = (
        labeller.training_set(learned),
        labeller.held_out_set(held_out, rng),
    )
    if not training_set.real.is_labelled.any():
        warnings.append(
            "the policy finds the hand in no frame, so it learned only the background; record a "
            "bag with joint states"
        )
    tune_detector(network, training_set, options.steps, options.t2rd_losses, rng, say)

    say("Comparing the two policies.")
    with make_env(info) as env, tempfile.TemporaryDirectory() as folder:

        def scores(content: bytes) -> Scores:
            Path(folder, "policy.onnx").write_bytes(content)
            scored = Policy(folder, "cpu")
            episodes = [run_episode(scored, env, seed) for seed in range(options.episodes)]
            return Scores(held_out_set.measure(scored), Score.of(episodes))

        given, content = policy.path.read_bytes(), network.to_file(info)
        before, after, rejected = scores(given), scores(content), None
        if not after.is_no_worse_than(before):
            say("The tuned policy is worse, so half of the change is tried.")
            network.go_half_way_back()
            after = scores(content := network.to_file(info))
        if not after.is_no_worse_than(before):
            content, after, rejected = given, before, after
    frames = {"learned_from": len(learned), "held_out": len(held_out)}
    return Adapted(content, before, after, rejected, frames, camera, scene, warnings)


class _Labeller:
    """Treats the frames to learn from and those that are held out alike."""

    def __init__(
        self,
        policy: Policy,
        twin: Twin,
        view: Pinhole,
        camera: CameraFit | None,
        background: np.ndarray,
        options: Options,
    ) -> None:
        self._policy, self._twin, self._view, self._camera = policy, twin, view, camera
        self._detailed_background, self._options = background, options
        self._background = prepare_image(background, policy.image_size_px)

    def training_set(self, footage: Footage) -> TrainingSet:
        twin, view = self._twin, self._view
        real, arms, tool_m = self._label(footage)
        if arms is None:
            poses_rad = [twin.free_pose_rad() for _ in range(self._count(_FREE_ARMS))]
            arms = twin.arms(np.array(poses_rad), view)
        # From frames that have lost their goal.
        self._background = np.median(real.image, axis=0).astype(np.float32)
        tables = twin.tables(self._count(_TABLES), view)
        simulated = twin.images(self._count(_SIMULATED), view)
        return TrainingSet(real, self._background, arms, tool_m, tables, simulated)

    def held_out_set(self, footage: Footage, rng: np.random.Generator) -> HeldOutSet:
        real, _, tool_m = self._label(footage)
        tables = self._twin.tables(self._count(_TABLES / 4), self._view)
        return HeldOutSet(footage.images, real, tool_m, tables, self._view, self._background, rng)

    def _label(
        self, footage: Footage
    ) -> tuple[labelling.RealFrames, Layers | None, np.ndarray | None]:
        twin, arms, tool_m = self._twin, None, None
        if self._camera:
            joints_rad = footage.joints_rad(self._camera.lag_s)
            arms = twin.arms(joints_rad, self._view)
            tool_m = np.array([twin.tool_m(pose_rad) for pose_rad in joints_rad])
            real = labelling.by_joints(footage, arms)
        else:
            real = labelling.by_policy(self._policy, footage, self._detailed_background)
        if self._options.may_show_goal:
            real = labelling.without_goals(self._policy, real, self._view, twin)
        return real, arms, tool_m

    def _count(self, for_each_step: float) -> int:
        return max(_LEAST_LAYERS, round(for_each_step * self._options.steps))


def _has_moved(found: Pinhole, trained: Pinhole) -> bool:
    errors = Correction.between(found.pose, trained.pose).errors
    has_other_lens = abs(found.fov_deg - trained.fov_deg) > _SAME_LENS_DEG
    return has_other_lens or any(errors[name] > most for name, most in _SAME_CAMERA.items())


def _with_camera(info: PolicyInfo, view: Pinhole, scene: Scene) -> PolicyInfo:
    assert info.robot and scene.camera_orientation_xyzw and scene.camera_fov_deg
    position_m = tuple(view.pose.position_m.round(4).tolist())
    camera = CameraSpec(IMAGE, position_m, scene.camera_orientation_xyzw, scene.camera_fov_deg)
    robot = replace(info.robot, cameras=(camera, *info.robot.cameras[1:]))
    return replace(info, robot=robot, env_settings=info.env_settings | {"scene": scene.given})
