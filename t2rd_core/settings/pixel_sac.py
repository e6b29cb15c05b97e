"""The settings of the learner from pixels, and its values in each preset."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import Choices, Group, Values
from t2rd_core.settings.privileged_sac import NO_LABELS, usual_lens

_BOTH = NO_LABELS | {
    "muon_learning_rate": 0.0,
    "replay_newest_share": 1.0,
    "actor_every": 2,
    "auxiliary_every": 2,
    "encoder_channels": 32,
    "learning_rate": 1e-3,
}
_FAST = _BOTH | {
    "steps": 8_000,
    "image_size_px": 32,
    "shift_px": 1,
    "encoder": "small",
    "discount": 0.8,
    "return_steps": 3,
    "batch_size": 64,
    "auxiliary_batch_size": 64,
    "updates_per_step": 0.5,
    "final_learning_rate_share": 0.1,
    "tlda_grid": 6,
}
_FAST_PEG = {"steps": 40_000, "replay_capacity": 50_000, "discount": 0.9}
_LONGER = {
    "image_size_px": 48,
    "encoder_layers": 4,
    "replay_capacity": 50_000,
    "next_action_encoder": "target",
}
# The critics learn the task quickest from plain pictures, and the styled ones are held to those.
_RANDOMISED = _LONGER | {
    "steps": 48_000,
    "plain_episodes": True,
    "strong_share": 0.0,
    # A run has only a thousand camera poses, and a tilted camera is mostly a shifted picture.
    "shift_px": 4,
    "nominal_share": 0.4,
}
_THOROUGH_RANDOMISED = {"steps": 96_000}
_THOROUGH_IN_ONE_LOOK = _LONGER | {"steps": 20_000, "paste_share": 0.6}
# Random actions seldom find the box's opening from afar.
_LONGER_PEG = {"near_start_share": 0.5}
_PAPER = _BOTH | {
    "steps": 500_000,
    "envs": 1,
    "checkpoint_every_s": 1800.0,
    "test_every": 10_000,
    "image_size_px": 100,
    "crop_px": 84,
    "shift_px": 0,
    "encoder": "paper",
    "encoder_layers": 11,
    "mu_size": 100,
    "hidden_size": 1024,
    "layer_norm": False,
    "discount": 0.99,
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


class PixelSettings(Group):
    """Critics that learn from pixels."""

    encoder_target_rate: float = Field(0.05, gt=0, le=1)
    """Tau of the target critic's encoder and projection."""
    next_action_encoder: Literal["online", "target"] = "online"
    """Whose z gives the next action in the critics' targets; target saves one encoder pass."""
    clean_share: float = Field(0.0, ge=0, lt=1)
    """For this first share of the run, any method is SAC on shifted pictures and no more."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        if choices.preset == "paper":
            return _PAPER
        is_thorough = choices.preset == "thorough"
        of_task = _FAST_PEG if choices.task == "peg" else {}
        longer = of_task | _LONGER_PEG if of_task else {}
        if choices.protocol == "pixels":
            values = _FAST | longer | _RANDOMISED | usual_lens(choices)
            return values | (_THOROUGH_RANDOMISED if is_thorough else {})
        return _FAST | (_THOROUGH_IN_ONE_LOOK | longer if is_thorough else of_task)
