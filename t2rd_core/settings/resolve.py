"""Settings from and to YAML, with messages that name what is wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from t2rd_core.arms.built_in import BUILT_IN_ARMS
from t2rd_core.errors import InputError
from t2rd_core.files import read_yaml, to_versioned_yaml, user_path
from t2rd_core.migrations import CONFIG
from t2rd_core.photos import find_images
from t2rd_core.settings.catalogue import DAGGER, DRAWN_ARM_FILE, VIDEO_LOOKS
from t2rd_core.settings.checks import check_combinations
from t2rd_core.settings.idle import idle_settings
from t2rd_core.settings.method_registry import check_method, find_settings
from t2rd_core.settings.presets import preset_values
from t2rd_core.settings.privileged_sac import NO_LABELS, LabelSettings
from t2rd_core.settings.scene import MESH_KEYS, Scene, load_scene
from t2rd_core.settings.schema import INCIDENTAL, PATHS, RunSettings, Settings
from t2rd_core.typed import as_text

FORMAT_VERSION = CONFIG.version
# These do not change what the saved networks and replay mean.
CHANGEABLE_ON_RESUME = INCIDENTAL | {"steps", "max_minutes", "validate_every", *PATHS}
_IN_EVERY_RUN = INCIDENTAL | {"task", "method", "steps", "lag_s"}  # lag_s is a file's last line


def resolve(given: dict[str, Any], source: str = "settings") -> Settings:
    """Lay the given values over their preset. Numbers may be text, as flags and `3e-4` are."""
    if "scene" in given:
        given = given | {
            "scene": load_scene(given["scene"] or {}, as_text(given.get("robot"))).given
        }
    choices = {key: value for key, value in given.items() if key in RunSettings.model_fields}
    run = RunSettings.checked(choices, source)
    preset = preset_values(run, given)
    # A run stores every setting, and keeps the lens that its scene meant when it began.
    values = laid_over(preset, given) if typed_by_hand(given) else preset | given
    if own := own_settings(run.method):
        typed = {name: values.pop(name) for name in own if name in values}
        checked = find_settings(run.method).checked(run.method_settings | typed, source)
        values["method_settings"] = checked.model_dump(mode="json", include=set(own))
    if "learner" not in given and values["learner"] != DAGGER and given.keys() & NO_LABELS:
        # Turning a label on, or all of them off, is another way to name the learner.
        labels = LabelSettings.checked({k: values[k] for k in NO_LABELS if k in values}, source)
        values["learner"] = "privileged_sac" if labels.any_in_use else "pixel_sac"
    settings = Settings.checked(values, source)
    check_combinations(settings, source)
    return settings


def laid_over(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A scene takes the place of the one before, but one that names no lens keeps that one's."""
    if not typed_by_hand(values) and changes.keys() & {"method", *NO_LABELS}:
        values = {k: value for k, value in values.items() if k != "learner"}  # it follows these
    if not (values.get("scene") and "scene" in changes):
        return values | changes
    before = load_scene(values["scene"], as_text(values.get("robot")))
    scene = load_scene(changes["scene"] or {}, as_text((values | changes).get("robot")))
    if not scene.camera_fov_deg and scene.camera_on_wrist == before.camera_on_wrist:
        scene = scene.model_copy(update={"camera_fov_deg": before.camera_fov_deg})
    if before.guess_mesh_unit and _mesh_names(before) == _mesh_names(scene):  # as the run began
        kept = before.model_dump(include={"guess_mesh_unit", "mesh_up_axis"} - scene.given.keys())
        scene = scene.model_copy(update=kept)
    return values | changes | {"scene": scene.given}


def _mesh_names(scene: Scene) -> list[str]:
    return [Path(getattr(scene, key) or "").name for key in MESH_KEYS]


def own_settings(method: str) -> list[str]:
    """The names that the user's own method adds to the settings, once it is loaded."""
    return [key for key in find_settings(method).model_fields if key not in Settings.model_fields]


def typed_by_hand(config: dict[str, Any]) -> list[str]:
    """The keys of a settings file, unless a run or a sweep wrote it, with every setting."""
    return [] if config.keys() >= INCIDENTAL else list(config)


def check_files(settings: Settings, run: Path | None = None) -> None:
    """That the method and every named file exist, before anything slow begins."""
    has_kept_arm = run is not None and (run / DRAWN_ARM_FILE).is_file()
    check_method(settings.method)
    for folder in filter(None, (settings.overlays, settings.textures)):
        find_images(folder)
    for name in PATHS:
        if name == "robot" and (has_kept_arm or settings.robot in BUILT_IN_ARMS):
            continue
        if (path := getattr(settings, name)) and not Path(path).exists():
            is_name = name == "robot" and not Path(path).suffix
            hint = f"; the built-in arms are {', '.join(BUILT_IN_ARMS)}" if is_name else ""
            raise InputError(f"{name} is {path}, which does not exist{hint}")


def check_warm_up(settings: Settings, source: str = "settings") -> None:
    """Only a new run is checked, since a stored run must still open."""
    if settings.warmup_steps > settings.steps:
        raise InputError(
            f"{source}: warmup_steps is {settings.warmup_steps} and steps only {settings.steps}, "
            "so nothing would be learned; raise steps or lower warmup_steps"
        )


def check_resumable(stored: Settings, wanted: Settings) -> None:
    fixed = set(Settings.model_fields) - CHANGEABLE_ON_RESUME - set(idle_settings(stored))
    # What training draws on may move, but not take the place of what is built in.
    drawn_on = ["overlays", "textures", "robot", *["videos"] * (stored.look in VIDEO_LOOKS)]
    fixed |= {k for k in drawn_on if bool(getattr(stored, k)) != bool(getattr(wanted, k))}
    if stored.robot in BUILT_IN_ARMS or wanted.robot in BUILT_IN_ARMS:
        fixed.add("robot")
    for name in sorted(fixed):
        if _but_for_paths(wanted, name) != _but_for_paths(stored, name):
            raise InputError(
                f"{name} was {getattr(stored, name)!r} in this run and cannot change when it is "
                "resumed; set it back, or start a new run"
            )


def _but_for_paths(settings: Settings, name: str) -> Any:
    """A mesh may have moved, but its copy in the run goes by its suffix."""
    if name != "scene":
        return getattr(settings, name)
    return {k: Path(str(v)).suffix if k in MESH_KEYS else v for k, v in settings.scene.items()}


def with_absolute_paths(given: dict[str, Any]) -> dict[str, Any]:
    """So that a run can be resumed from any working directory."""
    names = {name: as_text(given.get(name)) for name in PATHS}
    if isinstance(names["robot"], str) and names["robot"] in BUILT_IN_ARMS:
        del names["robot"]
    paths = {k: user_path(v) for k, v in names.items() if v and isinstance(v, str | Path)}
    return given | {name: str(path.absolute()) for name, path in paths.items()}


def read_config(path: Path) -> dict[str, Any]:
    return read_yaml(path, CONFIG)


def read_run_settings(file: Path) -> Settings:
    """A run stores every setting, so one that is missing must not be filled with a default."""
    if not (stored := read_config(file)).keys() >= _IN_EVERY_RUN:
        raise InputError(f"{file} is empty, cut short or not a run's; restore it from a copy")
    return resolve(stored, str(file))


def to_yaml(settings: Settings) -> str:
    return to_versioned_yaml(settings.model_dump(), FORMAT_VERSION)
