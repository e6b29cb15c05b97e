"""The version of every stored format, and the steps that bring an older file up to it.

To change a format, write a function from its last version to the next and append it to that
format's steps. A step never changes afterwards. tests/released holds files to try it on.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from t2rd_core.errors import InputError

Content = dict[str, Any]
VERSION_KEY = "format_version"


class Format:
    """The first of `steps` takes version 1 to version 2, and so on."""

    def __init__(self, *steps: Callable[[Content], Content]) -> None:
        self._steps = steps
        self.version = 1 + len(steps)

    def upgraded(self, stored: Content, source: object) -> Content:
        """What a file of any known version holds, in today's terms and without its version."""
        content = dict(stored)
        found = content.pop(VERSION_KEY)
        if isinstance(found, str) and found.strip().isdecimal():  # typed in quotes
            found = int(found)
        if found not in range(1, self.version + 1):
            raise InputError(
                f"{source} has format version {found}, and this T2RD reads up to {self.version}; "
                "upgrade T2RD"
            )
        for step in self._steps[int(found) - 1 :]:
            content = step(content)
        return content

    def stamped(self, content: Content) -> Content:
        return {VERSION_KEY: self.version, **content}


def _policy_1_to_2(info: Content) -> Content:
    """An arm's policy knows the cell as it was drawn then. `Policy` takes `spec` from the graph."""
    if info.get("robot") is None:
        return info
    return info | {"env_settings": info["env_settings"] | {"drawing": 1}}


def _policy_2_to_3(info: Content) -> Content:
    if info.get("robot") is None:
        return info
    settings: Content = _meshes_2_to_3(info["env_settings"]) | {"tolerant": False}
    robot = _robot_2_to_3(info["robot"], settings.get("scene", {}))
    return info | {"robot": robot, "env_settings": settings}


def _meshes_2_to_3(settings: Content) -> Content:
    """A mesh had z up, and its unit was guessed from its length, whatever its file declared."""
    scene = settings.get("scene")
    if not (isinstance(scene, dict) and scene.keys() & {"part_mesh", "object_mesh"}):
        return settings
    return settings | {"scene": scene | {"mesh_up_axis": "z", "guess_mesh_unit": True}}


def _robot_2_to_3(stored: Content, scene: Content) -> Content:
    """The cameras are a list, and every task lists its things and states its goal condition."""
    robot = dict(stored)
    cameras: list[Content] = []
    for name, prefix, on_wrist in (
        ("image", "camera_", robot.pop("camera_on_wrist", False)),
        ("wrist_image", "wrist_camera_", True),
    ):
        keys = ("position_m", "orientation_xyzw", "fov_deg")
        camera = {key: robot.pop(prefix + key, None) for key in keys}
        if not cameras or camera["fov_deg"]:
            cameras.append({"name": name, "on_wrist": on_wrist, **camera})
    goal = {"radius_m": robot.pop("goal_radius_m", 0.0), "depth_m": robot.pop("goal_depth_m", 0.0)}
    if not robot.get("things"):
        tool_m, top_m, goal_m = 0.0, 0.0, scene.get("disc_radius_m", 0.035)
        if robot["task"] == "reach":
            goal["radius_m"] = 0.03
        elif robot["task"] == "peg":
            tool_m, top_m = scene.get("peg_radius_m", 0.02), scene.get("box_height_m", 0.06)
            opening_m = scene.get("box_opening_m", 0.08)
            goal_m = (opening_m + 0.02) / 2
            goal = {"radius_m": (opening_m + 0.01) / 2, "depth_m": top_m / 3}
        names = robot.get("keypoint_names", [])[3:]
        robot["things"] = [
            {"name": "tool", "height_m": 0.0, "half_size_m": [tool_m] * 2},
            {"name": "goal", "height_m": top_m, "half_size_m": [goal_m] * 2, "keypoints": names},
        ]
    return robot | {"cameras": cameras, "goal": goal if goal["radius_m"] else None}


def _is_a_runs(config: Content) -> bool:
    return {"label", "checkpoint_every_s", "tlda_grid", "lag_s"} <= config.keys()


def _config_1_to_2(config: Content) -> Content:
    """A run goes on as it began. A file that someone typed takes today's defaults."""
    if not _is_a_runs(config):
        return config
    new_factors = "fov_wider_deg tone_curve soft_shadow highlights arm_finish attachments"
    unvaried = dict.fromkeys(f"{new_factors} dull_share look_alikes goal_cover".split(), 0)
    learner = {"keypoint_network": "hourglass", "target_entropy": -1, "impact_cost": 0}
    return {"drawing": 1} | learner | unvaried | config


def _config_2_to_3(config: Content) -> Content:
    """A run keeps its task's rules and its network.

    An untaught keypoint encoder used to be the hourglass, whatever `keypoint_network` said.
    """
    if not _is_a_runs(config):
        return config
    if config.get("encoder") == "keypoint" and config.get("keypoint_weight") == 0:
        config = config | {"keypoint_network": "hourglass"}
    config = _meshes_2_to_3(config)
    exact = dict.fromkeys(("table_error_m", "tool_error_m", "object_size_error"), 0)
    unused = dict.fromkeys(("hidden_share", "action_consistency_weight", "distil_muon_rate"), 0)
    learner = unused | {"in_metres": False, "exploration_hold_steps": 1, "swap_share": 0}
    learner |= {"impact_free_share": 0, "lines_up_first": False, "destyling_weight": 0}
    cell = {"tolerant": False, "finger_error_m": 0, "backdrop": False}
    cell |= {"hand_tilt_deg": 0, "hand_turn_deg": 0}
    return cell | exact | learner | config


def _checkpoint_1_to_2(checkpoint: Content) -> Content:
    """The policy network has its new name, and an offset head that is not trained is gone."""
    weights, (critic, actor, *others) = map(checkpoint["agent"].get, ("weights", "optimisers"))
    weights = {re.sub(r"^pilot\.", "policy.", name): weight for name, weight in weights.items()}
    if 8 not in actor["state"]:  # its two weights came after the actor's eight
        actor = {"state": {i - 2 * (i > 8): state for i, state in actor["state"].items()}}
    return checkpoint | {"agent": {"weights": weights, "optimisers": [critic, actor, *others]}}


def _checkpoint_2_to_3(checkpoint: Content) -> Content:
    """Keys get the field's names, and the networks that 0.1 built but never ran are dropped."""
    run, learner, best = checkpoint["settings"], checkpoint["agent"], checkpoint["best"]
    on_state, stored = run["critic_input"] == "state", run["stored_features"]
    crosses = run["prediction"] == "cross" and run["reconstruction"] not in ("alternative", "dual")
    never_ran = {
        "target_head.": on_state,
        "target_encoder.": on_state or stored,
        "offset_head.": not run["offset_weight"],
        "method.target_encoder.": run["method"] == "t2rd" and stored and crosses,
    }
    dropped = tuple(prefix for prefix, is_dropped in never_ran.items() if is_dropped)

    def renamed(weights: Content) -> Content:
        """The hourglass's weights now lie in a detector, as the U-Net's do."""
        kept = {name: weight for name, weight in weights.items() if not name.startswith(dropped)}
        for old in [name.removesuffix("place_prior") for name in kept if "place_prior" in name]:
            kept = {re.sub(f"^{re.escape(old)}", f"{old}detector.", k): w for k, w in kept.items()}
        if run["method"] != "dagger":
            further = "other_encoders.wrist_image."
            kept = {name.replace("wrist_encoder.", further): w for name, w in kept.items()}
        return {"demonstrations" if name == "lessons" else name: w for name, w in kept.items()}

    # Only DAgger's network is built from the cell, and its tasks all listed their things.
    sizes = dict(checkpoint["sizes"])
    others, robot = ("wrist_image",) * sizes.pop("has_wrist_camera", False), sizes.get("robot")
    robot = _robot_2_to_3(robot, {}) if robot and robot["things"] else None
    return {key: value for key, value in checkpoint.items() if key not in ("agent", "pilot")} | {
        "sizes": sizes | {"robot": robot, "other_cameras": others},
        "learner": learner | {"weights": renamed(learner["weights"])},
        "replay_began": min(1.0, checkpoint["steps"] / run["steps"]),
        "policy": renamed(checkpoint["pilot"]),
        "best": best and best | {"weights": renamed(best["weights"])},
        "history": {step: renamed(one) for step, one in checkpoint.get("history", {}).items()},
    }


POLICY = Format(_policy_1_to_2, _policy_2_to_3)  # the metadata in policy.onnx
CONFIG = Format(_config_1_to_2, _config_2_to_3)  # a run's config.yaml
CHECKPOINT = Format(_checkpoint_1_to_2, _checkpoint_2_to_3)  # given with its run's `settings`
ENCODER = Format()  # what `t2rd pretrain` writes
OUTLINER = Format()  # and what it writes with `--network outliner`
SCORES = Format()
SCENE = Format()
ARM = Format()
SWEEP = Format()
