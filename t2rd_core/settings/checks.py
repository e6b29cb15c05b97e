"""The combinations of settings that are refused."""

from __future__ import annotations

from collections.abc import Iterator

from t2rd_core.errors import InputError
from t2rd_core.settings.catalogue import DAGGER, looks_of
from t2rd_core.settings.schema import OF_OWN_CELL, Settings

Rule = tuple[object, str]  # if this holds, the run is refused with that message


def check_combinations(settings: Settings, source: str) -> None:
    for rules in (_of_task, _of_networks, _of_learner):
        for is_broken, message in rules(settings):
            if is_broken:
                raise InputError(f"{source}: {message}")


def _of_task(s: Settings) -> Iterator[Rule]:
    looks = looks_of(s.task)
    in_training = ", ".join(looks.training)
    yield s.look not in looks.training, f"{s.task} trains in one of the looks {in_training}"
    for look in s.test_looks:
        yield (
            look not in looks.every,
            f"{s.task} has no look {look!r}, only {', '.join(looks.every)}",
        )
    of_gym = s.gym_arguments or s.gym_camera
    yield of_gym and not s.gym_id, "gym_arguments and gym_camera are for gym:ID tasks"
    yield s.gym_id and s.videos, "videos is for the benchmark tasks"
    has_frames = s.tool_frame or s.base_frame
    yield has_frames and not s.robot, "tool_frame and base_frame need robot, the file of your arm"
    yield s.lines_up_first and s.task != "peg", "lines_up_first is only for the task peg"
    if s.in_cell:
        yield (
            s.videos or s.action_repeat > 1,
            "videos and action_repeat are for the benchmark tasks",
        )
        return
    of_cell = {
        "protocol deployment": s.protocol == "deployment" and not s.gym_id,
        "protocol pixels": s.protocol == "pixels",
        "textures": s.textures,
        "the keypoint encoder": s.encoder == "keypoint",
        **s.randomisation.model_dump(),
        **s.cell.model_dump(include={"paired", "proprio", "near_start_share", *OF_OWN_CELL}),
        "learning from the true state": s.uses_labels and not s.gym_id,
    }
    for name, is_used in of_cell.items():
        yield is_used, f"{name} is only for the arm's tasks"


def _of_networks(s: Settings) -> Iterator[Rule]:
    crop_px, side_px, least_px = s.crop_px, s.image_size_px, 4 * s.encoder_layers - 1
    fits, crops = 16 <= crop_px <= side_px, crop_px not in (0, side_px)
    yield crop_px and not fits, "crop_px must be 0, or from 16 up to image_size_px"
    yield crops and s.shift_px, "crop and shift do the same job; set crop_px or shift_px to 0"
    if s.encoder == "paper":
        yield (
            s.window_px < least_px,
            f"the paper's encoder needs an image of at least {least_px} px",
        )
    if s.encoder == "keypoint":
        yield s.window_px % 4, "the keypoint encoder needs an image whose side divides by 4"
    else:
        yield s.keypoint_weight, "keypoint_weight needs the keypoint encoder; set it to 0"
    yield (
        s.per_frame_layers >= s.encoder_layers,
        "per_frame_layers must be fewer than encoder_layers",
    )


def _of_learner(s: Settings) -> Iterator[Rule]:
    if s.stored_features:
        remedy = "turn stored_features off"
        yield not s.keypoint_weight, f"only taught keypoints stay valid in the replay; {remedy}"
        yield s.augmented_critic_share, f"augmented_critic_share needs images; {remedy}"
    if s.protocol == "pixels":
        has_labels = s.uses_labels or s.encoder == "keypoint"
        yield has_labels, "protocol pixels uses no labels and no keypoints; use deployment"
    if s.plain_episodes:
        yield not s.paired, "plain_episodes needs paired, or nothing would be randomised"
    for name in ("hand_tilt_deg", "hand_turn_deg"):
        yield (
            getattr(s, name) and s.encoder == "keypoint",
            f"{name} draws the hand away from its keypoints' labels; use joint_error_deg",
        )
    if s.freeze_encoder:
        yield not s.starts_pretrained, "freeze_encoder needs a pretrained keypoint encoder"
    on_wrist = s.scene.get("camera_on_wrist")
    yield s.works_in_metres and on_wrist, "in_metres needs a fixed camera; turn it off"
    if s.textures:
        yield s.look != "random", "textures are mixed into the random look; one look takes overlays"
    least_steps = 4 * s.envs * (s.frames + 1)
    yield (
        s.replay_capacity < least_steps,
        "replay_capacity is too small for so many envs and frames",
    )
    mismatch = f"the learner {s.learner} does not fit"
    yield s.imitates != (s.method == DAGGER), f"{mismatch} the method {s.method}; name only one"
    if s.imitates:
        yield not s.teaches_detector, "dagger needs a task for the arm, and the taught unet"
        yield not s.proprio, "dagger needs proprio"
        yield s.frames > 1 or s.window_px < s.image_size_px, "dagger needs one frame and no crop"
        yield not s.pose_batch_size, "dagger needs a pose_batch_size above 0"
    labels = "critic_input, stored_features, keypoint_weight and offset_weight"
    yield s.uses_labels != s.labels.any_in_use, f"{mismatch} {labels}; leave out the learner"
