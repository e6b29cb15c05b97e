"""Which settings have no effect on a run, given its task, learner and method."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from t2rd_core.settings.groups import MethodSettings
from t2rd_core.settings.methods import BY_METHOD
from t2rd_core.settings.privileged_sac import NO_LABELS, PrivilegedSettings
from t2rd_core.settings.sac import SacSettings
from t2rd_core.settings.schema import Settings

_STRONG = ("strong_augmentation", "strong_share", "paste_share", "paired")
_OVERLAY = ("overlay_probability", "overlays", "overlay_slide_px", "overlay_bars")
_READ_BY_DAGGER = {
    "batch_size", "updates_per_step", "warmup_steps", "replay_capacity", "replay_newest_share",
    "learning_rate", "final_learning_rate_share", "keypoint_network", "pretrained",
    "pose_batch_size", "keypoint_learning_rate", "muon_learning_rate",
}  # fmt: skip


def idle_settings(settings: Settings) -> dict[str, str]:
    """Each one's name, and the reason."""
    rules = (*_of_dagger(settings), *_of_method(settings), *_of_learner(settings))
    return {name: why for holds, names, why in reversed(rules) if holds for name in names}


def idle_warnings(settings: Settings, typed: Iterable[str]) -> list[str]:
    idle = idle_settings(settings)
    return [f"{name} has no effect: {idle[name]}" for name in typed if name in idle]


Rule = tuple[object, Iterable[str], str]  # if this holds, those are idle, for that reason


def _of_dagger(settings: Settings) -> Iterator[Rule]:
    of_sac = SacSettings.model_fields.keys() | PrivilegedSettings.model_fields.keys()
    of_sac |= {*_STRONG, *_OVERLAY, "mu_size", "layer_norm", "auxiliary_every", "impact_cost"}
    yield settings.imitates, of_sac - _READ_BY_DAGGER, "it is for SAC, and the method is dagger"


def _of_method(settings: Settings) -> Iterator[Rule]:
    method = settings.method
    if (own := BY_METHOD.get(method)) is None:
        return  # the user's own may read anything
    for name in _fields(BY_METHOD.values()) - own.model_fields.keys():
        users = [other for other, group in BY_METHOD.items() if name in group.model_fields]
        yield True, [name], f"it is for {' and '.join(users)}, and the method is {method}"
    yield True, ["method_settings"], "it is for a method in a file of your own"
    taught = settings.keypoint_weight
    yield (
        not (own.augments or taught or settings.augmented_critic_share),
        (*_STRONG, *_OVERLAY),
        f"{method} looks at no strongly augmented view",
    )
    no_loss = f"{method} has no auxiliary loss"
    yield not own.has_auxiliary_loss, ["auxiliary_learning_rate"], no_loss
    beat = ("auxiliary_every", "auxiliary_batch_size")
    yield not (own.has_auxiliary_loss or taught), beat, no_loss


def _of_learner(settings: Settings) -> Iterator[Rule]:
    of_labels = PrivilegedSettings.model_fields.keys() - NO_LABELS.keys()
    yield not settings.uses_labels, of_labels, "this run learns from pixels, with no labels"
    of_pixels = ("distil_share", "clean_share", "next_action_encoder")
    yield settings.uses_labels, of_pixels, "this run has labels"
    distils = settings.method == "t2rd" and settings.distil_share and not settings.uses_labels
    yield distils, ["auxiliary_every"], "with distil_share, the losses have a phase of their own"
    yield distils, ["clean_share"], "distil_share says where the second phase begins"
    rates = ("keypoint_learning_rate", "muon_learning_rate")
    yield not settings.keypoint_weight, rates, "keypoint_weight is 0"
    of_detector = ("pretrained", "pose_batch_size", "shifted_keypoint_share", "imitation_weight")
    yield not settings.teaches_detector, of_detector, "it needs the unet, and keypoint_weight"
    shifts = settings.teaches_detector and settings.shifted_keypoint_share
    yield not shifts, ["shifts_goal"], "no keypoints are shifted"
    yield settings.proprio, ["shifts_goal"], "the policy reads where the tool really is"
    yield not settings.imitation_weight, ["imitate_exploring"], "imitation_weight is 0"
    yield not settings.starts_pretrained, ["pretrained_rate_share"], "the encoder starts untrained"
    yield settings.critic_input == "state", ["encoder_target_rate"], "the critics read the state"
    layers = ("encoder_layers", "per_frame_layers")
    yield settings.encoder == "keypoint", layers, "the keypoint encoder's are fixed"
    yield settings.frames == 1, ["per_frame_layers"], "there is one frame"
    yield settings.paired, ["paste_share"], "the paired render is the augmented view"
    pastes = settings.paste_share and not settings.paired
    yield not pastes, ["paste_margin_levels"], "nothing is pasted"
    yield not settings.textures, ["texture_share"], "no textures are given"
    yield not settings.paired, ["strong_share"], "without paired, every view is augmented"
    yield settings.strong_augmentation == "spd", _OVERLAY, "SPD's augmentations have no overlay"
    yield not settings.augmented_critic_share, ["augmented_targets"], "augmented_critic_share is 0"
    yield (
        not settings.in_cell,
        ("drawing", "impact_cost", "nominal_share"),
        "it is for the arm's cell",
    )


def _fields(groups: Iterable[type[MethodSettings]]) -> set[str]:
    return {name for group in groups for name in group.model_fields}
