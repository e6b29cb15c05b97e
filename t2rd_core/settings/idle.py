"""Which settings have no effect on a run: those of the groups that it lacks, and a few more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from t2rd_core.settings.method_registry import is_own_method
from t2rd_core.settings.schema import GROUPS, Settings

_NO_AUGMENTED_VIEW = ("sac", "drq", "curl", "pad")
_NO_AUXILIARY_LOSS = ("sac", "drq", "svea", "tlda", "pieg")

Rule = tuple[object, str, str]  # if this holds, those names are idle, for that reason


def idle_settings(settings: Settings) -> dict[str, str]:
    """Each one's name, and the reason."""
    rules = reversed([*_of_absent_groups(settings), *_switched_off(settings)])
    return {name: why for holds, names, why in rules if holds for name in names.split()}


def idle_warnings(settings: Settings, typed: Iterable[str]) -> list[str]:
    idle = idle_settings(settings)
    return [f"{name} has no effect: {idle[name]}" for name in typed if name in idle]


def _of_absent_groups(settings: Settings) -> Iterator[Rule]:
    for group in GROUPS.values():
        for choice, wanted in group.needs.items():
            chosen = getattr(settings.run, choice)
            why = f"it is for the {choice} {' or '.join(wanted)}, and this run's is {chosen}"
            # The user's own method may read any method's settings.
            yield not (chosen in wanted or is_own_method(chosen)), " ".join(group.model_fields), why


def _switched_off(s: Settings) -> Iterator[Rule]:
    method, taught = s.method, s.keypoint_weight
    strong, of_keypoints = (" ".join(GROUPS[x].model_fields) for x in ("augmentation", "keypoints"))
    overlay = "overlay_probability overlays overlay_slide_px overlay_bars"
    of_detector = "pretrained pose_batch_size shifted_keypoint_share imitation_weight"
    is_plain = method in _NO_AUGMENTED_VIEW and not (taught or s.augmented_critic_share)
    has_no_loss, no_loss = method in _NO_AUXILIARY_LOSS, f"{method} has no auxiliary loss"
    distils = method == "t2rd" and s.distils
    shifts = s.teaches_detector and s.shifted_keypoint_share and not s.proprio

    yield not is_own_method(method), "method_settings", "it is for a method in a file of your own"
    yield s.imitates, "paired impact_cost", "dagger has no augmented view and no reward"
    yield is_plain, f"{strong} paired", f"{method} looks at no strongly augmented view"
    yield has_no_loss, "auxiliary_learning_rate", no_loss
    yield has_no_loss and not taught, "auxiliary_every auxiliary_batch_size", no_loss
    yield method == "soda", "normalised_losses", "SODA always compares unit vectors"
    yield s.uses_labels, "distil_share", "this run has labels"
    yield distils, "auxiliary_every clean_share", "distil_share gives the losses their own phase"
    yield not (distils and s.paired), "hidden_share", "it needs distil_share, and paired"
    yield not distils or s.paired, "distil_clean_share", "it needs distil_share, and no paired"
    yield not (distils and s.plain_episodes), "destyling_weight", "no plain images are distilled"
    has_muon = s.destyles or (distils and s.encoder == "small")
    yield not has_muon, "distil_muon_rate", "no small encoder is distilled"
    yield not taught, of_keypoints, "keypoint_weight is 0"
    yield not s.teaches_detector, of_detector, "it needs the unet, and keypoint_weight"
    yield not shifts, "shifts_goal", "it needs shifted keypoints, and no proprio"
    yield not s.imitation_weight, "imitate_exploring", "imitation_weight is 0"
    yield not s.starts_pretrained, "pretrained_rate_share", "the encoder starts untrained"
    yield s.critic_input == "state", "encoder_target_rate", "the critics read the state"
    yield s.encoder == "keypoint", "encoder_layers per_frame_layers", "its layers are fixed"
    yield s.encoder != "keypoint", "keypoint_network", f"the encoder is {s.encoder}"
    yield s.frames == 1, "per_frame_layers", "there is one frame"
    yield s.paired, "paste_share", "the paired render is the augmented view"
    yield s.paired or not s.paste_share, "paste_margin_levels", "nothing is pasted"
    yield not s.paired, "strong_share", "without paired, every view is augmented"
    yield not s.plain_episodes, "swap_share", "only plain images tell what is background"
    yield not s.plain_episodes, "backdrop", "it needs plain_episodes"
    yield not s.textures, "texture_share", "no textures are given"
    yield s.strong_augmentation == "spd", overlay, "SPD's augmentations have no overlay"
    yield not s.augmented_critic_share, "augmented_targets", "augmented_critic_share is 0"
