"""What a preset, a protocol, a task and a method each lay over the settings' own defaults."""

from __future__ import annotations

from typing import Any

from t2rd_core.catalogue import (
    BENCHMARK_REPEATS,
    DISTRACTOR_LOOKS,
    DMC_GB_LOOKS,
    FIXED_TEST_LOOKS,
    GYM_LOOKS,
)
from t2rd_core.settings import RunSettings
from t2rd_core.variation import Variation

Values = dict[str, Any]

_SIM_TO_REAL = Variation(
    camera_shift_m=0.045,
    camera_tilt_deg=4.5,
    camera_roll_deg=3.0,
    fov_error_deg=2.0,
    exposure_stops=0.6,
    white_balance=0.15,
    blur_px=0.7,
    noise_levels=6.0,
    light_tilt_deg=60.0,
    shadow_share=0.15,
    arm_shade=0.4,
    goal_shade=0.2,
    clutter=4,
    delay_s=0.2,
    speed_error=0.25,
    lag_s=0.08,
)
# A bracket holds a camera closer to its place than a tripod, and more would put it in the hand.
_ON_THE_WRIST = {"camera_shift_m": 0.025}
_FAST_PEG = {"steps": 32_000, "image_size_px": 64, "near_start_share": 0.4, "discount": 0.95}

_NO_LABELS = {
    "critic_input": "mu",
    "stored_features": False,
    "keypoint_weight": 0.0,
    "offset_weight": 0.0,
    "muon_learning_rate": 0.0,
    "replay_newest_share": 1.0,
    "actor_every": 2,
    "auxiliary_every": 2,
}
_FAST_FROM_PIXELS = _NO_LABELS | {
    "steps": 8_000,
    "image_size_px": 32,
    "shift_px": 1,
    "encoder": "small",
    "encoder_channels": 32,
    "discount": 0.8,
    "return_steps": 3,
    "batch_size": 64,
    "auxiliary_batch_size": 64,
    "updates_per_step": 0.5,
    "learning_rate": 1e-3,
    "final_learning_rate_share": 0.1,
    "tlda_grid": 6,
}
_FAST_PEG_FROM_PIXELS = {"steps": 40_000, "replay_capacity": 50_000, "discount": 0.9}
_FAST_BENCHMARK = {
    "steps": 28_000,
    "envs": 4,
    "learning_rate": 2e-3,
    "discount": 0.97,
    "updates_per_step": 1.0,
    "warmup_steps": 1000,
    "replay_capacity": 100_000,
    "initial_temperature": 0.1,
    "test_episodes": 10,
}
_FAST_GYM = {"image_size_px": 48, "updates_per_step": 0.5}
_FETCH_REACH_ID = "FetchReach"
# Its usual view is from 2.5 m away, where nothing shows how far off the floating goal is.
_FETCH_REACH = {"gym_camera": "external_camera_0", "frames": 1, "reward_scale": 10.0}
_FAST_FETCH_REACH = {
    "discount": 0.7,
    "return_steps": 1,
    "envs": 8,
    "test_episodes": 200,
    "steps": 32_000,
    "training_episode_steps": 10,
    "auxiliary_every": 8,
    "auxiliary_batch_size": 32,
    "initial_temperature": 0.02,
}

_PAPER = _NO_LABELS | {
    "steps": 500_000,
    "envs": 1,
    "checkpoint_every_s": 1800.0,
    "test_every": 10_000,
    "image_size_px": 100,
    "crop_px": 84,
    "shift_px": 0,
    "encoder": "paper",
    "encoder_layers": 11,
    "encoder_channels": 32,
    "mu_size": 100,
    "hidden_size": 1024,
    "layer_norm": False,
    "discount": 0.99,
    "learning_rate": 1e-3,
    "batch_size": 128,
    "updates_per_step": 1.0,
    "warmup_steps": 1000,
    "replay_capacity": 500_000,
    "final_learning_rate_share": 1.0,
    "initial_temperature": 0.1,
    "temperature_learning_rate": 1e-4,
    "critic_target_rate": 0.01,
    "auxiliary_batch_size": 256,
    "reconstruction_weight": 100.0,
    "predictor": True,
    "ema_rate": 0.005,
}
_SHIFTED = {"image_size_px": 84, "crop_px": 0, "shift_px": 4}
_SHALLOW = {"encoder_layers": 4, "mu_size": 50}
_SPD_AGENT = _SHALLOW | {
    "hidden_size": 256,
    "replay_capacity": 100_000,
    "encoder_target_rate": 0.01,
}
_PAPER_BY_METHOD: dict[str, Values] = {
    "sac": _SHIFTED,
    "drq": _SHIFTED,
    "curl": {"auxiliary_every": 1, "auxiliary_batch_size": 128, "auxiliary_learning_rate": 1e-3},
    "pad": {"auxiliary_batch_size": 128, "auxiliary_learning_rate": 1e-3},
    "soda": {"auxiliary_batch_size": 256},
    "svea": _SHIFTED,
    "tlda": _SHIFTED | _SHALLOW,
    "pieg": _SHIFTED
    | {"mu_size": 256, "learning_rate": 1e-4, "batch_size": 256, "return_steps": 3},
    "sgqn": _SHIFTED | {"auxiliary_batch_size": 128},
    "spd": _SHIFTED | _SPD_AGENT | {"auxiliary_every": 1, "auxiliary_learning_rate": 1e-3},
    "trp": _SHIFTED | {"batch_size": 256, "auxiliary_batch_size": 256},
}
_OVERLAY, _CONVOLUTION = {"overlay_probability": 1.0}, {"overlay_probability": 0.0}


def preset_values(run: RunSettings, look: str | None, scene: Values | None) -> Values:
    """`run` holds the user's choices, `look` and `scene` those that they made, if any."""
    protocol = run.protocol if "protocol" in run.model_fields_set else _usual_protocol(run)
    values = {"protocol": protocol} | _protocol_values(run, protocol, look)
    if run.preset == "paper":
        values |= _paper_values(run, look)
    elif protocol == "papers" or not run.in_cell:
        values |= _FAST_FROM_PIXELS | (_FAST_PEG_FROM_PIXELS if run.task == "peg" else {})
        values |= {} if run.in_cell else _FAST_BENCHMARK
    elif run.task == "peg":
        values |= _FAST_PEG
    if run.gym_id:
        values |= _gym_values(run.gym_id, run.preset, protocol)
    if protocol == "deployment" and scene and scene.get("camera_on_wrist"):
        values |= _ON_THE_WRIST
    if protocol == "papers":
        values |= _as_published(run)
    if look in DISTRACTOR_LOOKS:
        values["strong_augmentation"] = "spd"
    return values


def _usual_protocol(run: RunSettings) -> str:
    """Most methods learn through critics that read pictures, which `fast` drops for deployment."""
    deploys = run.preset == "fast" and run.in_cell and run.method in ("t2rd", "sac")
    return "deployment" if deploys else "papers"


def _protocol_values(run: RunSettings, protocol: str, look: str | None) -> Values:
    if run.in_cell and protocol == "deployment":
        return _SIM_TO_REAL.model_dump()
    values = {"paired": False, "validation_episodes": 0, "keep": "last", "test_episodes": 30}
    if run.in_cell:
        return values | {"look": "plain", "test_looks": ("plain", *FIXED_TEST_LOOKS)}
    if run.gym_id:
        return values | {"look": GYM_LOOKS.training[0], "test_looks": GYM_LOOKS.every, "frames": 3}
    values |= {"look": "train", "frames": 3}
    repeat, test_looks = BENCHMARK_REPEATS[run.task], list(DMC_GB_LOOKS)
    if look in DISTRACTOR_LOOKS:
        in_the_wild = look.replace("simple_distractor", "natural_video")
        repeat, test_looks = 2, list(dict.fromkeys((look, in_the_wild)))
    return values | {
        "action_repeat": repeat,
        "trp_horizon": 200 // repeat,
        "test_looks": test_looks,
    }


def _gym_values(gym_id: str, preset: str, protocol: str) -> Values:
    deploys = protocol == "deployment"
    values: Values = (_FAST_GYM if preset == "fast" else {}) | (
        {"critic_input": "state"} if deploys else {}
    )
    if gym_id.startswith(_FETCH_REACH_ID):
        values |= _FETCH_REACH | (_FAST_FETCH_REACH if preset == "fast" else {})
        values |= {"offset_weight": 5.0} if deploys else {}
    return values


def _paper_values(run: RunSettings, look: str | None) -> Values:
    values = _PAPER | ({} if run.in_cell else {"auxiliary_batch_size": 128})
    if look in DISTRACTOR_LOOKS:
        values |= _SPD_AGENT | {"test_every": 5_000, "test_episodes": 10}
        values |= _SHIFTED if run.method == "bit" else {}
    return values | _PAPER_BY_METHOD.get(run.method, {})


def _as_published(run: RunSettings) -> Values:
    """Each method's own augmentation and losses, which hold in both presets."""
    usual = _CONVOLUTION if run.in_cell else _OVERLAY
    quantile = 0.98 if run.task == "cartpole-swingup" else 0.9
    by_method: dict[str, Values] = {
        "sac": {"shift_px": 0},
        "bit": _OVERLAY | {"normalised_losses": False},
        "soda": usual,
        "svea": usual,
        "tlda": _CONVOLUTION,
        "pieg": _OVERLAY,
        "sgqn": usual | ({} if run.in_cell else {"sgqn_quantile": quantile, "sgqn_weight": 0.5}),
        "spd": {"strong_augmentation": "spd"},
        "trp": _OVERLAY,
    }
    return by_method.get(run.method, {})
