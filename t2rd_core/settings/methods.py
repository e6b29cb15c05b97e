"""Each method's own settings, and the values that its paper gives the shared ones."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.catalogue import DAGGER, DISTRACTOR_LOOKS
from t2rd_core.settings.groups import Choices, MethodSettings, Values
from t2rd_core.settings.tasks import SPD_AGENT

_SHIFTED = {"image_size_px": 84, "crop_px": 0, "shift_px": 4}
_OVERLAY, _CONVOLUTION = {"overlay_probability": 1.0}, {"overlay_probability": 0.0}
# Losses that are strong enough to remove the style would stall SAC if they ran beside it.
_DISTILLED = {
    "map_consistency_weight": 1.0,
    "auxiliary_batch_size": 32,
    "auxiliary_learning_rate": 2e-3,
}
_DAGGER_STEPS = 30_000
_DAGGER: Values = {
    "proprio": True,
    "paired": False,
    "near_start_share": 0.6,
    "goal_cover": 0.0,  # nothing may lie on a fixture or in a bowl
    "warmup_steps": 64,
    "updates_per_step": 0.125,
    "auxiliary_batch_size": 8,
    "pose_batch_size": 16,
    "replay_capacity": 3_000,
    "replay_newest_share": 0.6,
    "muon_learning_rate": 0.012,
    "keypoint_learning_rate": 4e-3,
    "validation_episodes": 0,
    "keep": "last",
}


def _second_phase_share(choices: Choices) -> float:
    """What is left of a run once SAC has learned the task; 0 for a run of one phase."""
    if choices.protocol == "pixels":
        return 0.5
    if (choices.protocol, choices.preset) != ("papers", "thorough"):
        return 0.0
    return (0.3 if choices.task == "peg" else 0.6) if choices.in_cell else 0.44


class _AsInSoda(MethodSettings):
    @classmethod
    def _published(cls, choices: Choices) -> Values:
        return _CONVOLUTION if choices.in_cell else _OVERLAY


class _WithTargetBranch(MethodSettings):
    ema_rate: float = Field(0.05, gt=0, le=1)
    """Rho, of the target branch of T2RD, BiT and SODA; 1 is no EMA."""


class _WithDistances(_WithTargetBranch):
    normalised_losses: bool = True
    """Compare unit vectors in the losses of T2RD and BiT, and not raw ones."""


class T2rdSettings(_WithDistances):
    """T2RD, its ablations and its variants."""

    deploys = True

    consistency_weight: float = Field(1.0, ge=0)
    """Lambda 1."""
    reconstruction_weight: float = Field(1.0, ge=0)
    """Lambda 2, of cross-reconstruction."""
    dynamics_weight: float = Field(0.1, ge=0)
    """Lambda 3, of cross-dynamics."""
    map_consistency_weight: float = Field(0.0, ge=0)
    """Of the consistency of z itself, place by place, which the paper does not have."""
    predictor: bool = False
    """Put the predictor h between mu and T2RD's losses."""
    reconstruction: Literal["cross", "alternative", "dual", "non_cross", "pixel"] = "cross"
    """What is rebuilt, and from which views' mu and epsilon."""
    prediction: Literal["cross", "non_cross"] = "cross"
    """Foretell the next mu of the clean view, or of the augmented one."""
    online_style: bool = False
    """Take the clean epsilon from the online network, so that its head is trained."""
    distil_share: float = Field(0.0, ge=0, lt=1)
    """SAC learns alone until this last share of the run, then the losses, with a frozen target."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        share = _second_phase_share(choices)
        if not share:
            return super().defaults(choices)
        of_task = {} if choices.in_cell else {"consistency_weight": 4.0}
        return super().defaults(choices) | _DISTILLED | {"distil_share": share} | of_task


class BitSettings(_WithDistances):
    """BiT and its ablations."""

    published = _OVERLAY | {"normalised_losses": False}

    action_weight: float = Field(1.0, ge=0)
    """Of the inverse model's loss. At 0 the other two take the true action."""
    forward_weight: float = Field(1.0, ge=0)
    """Of the forward model's loss."""
    backward_weight: float = Field(1.0, ge=0)
    """Of the backward model's loss."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        is_spds_setting = choices.preset == "paper" and choices.look in DISTRACTOR_LOOKS
        return super().defaults(choices) | (_SHIFTED if is_spds_setting else {})


class DrqSettings(MethodSettings):
    augments = has_auxiliary_loss = False
    paper = _SHIFTED


class PlainSacSettings(DrqSettings):
    deploys = True
    published = {"shift_px": 0}


class DaggerSettings(MethodSettings):
    """DAgger."""

    deploys = True
    augments = has_auxiliary_loss = False

    scripted_share: float = Field(0.5, gt=0, le=1)
    """Share of the run after which the task's script drives in no environment any more."""

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        steps = _DAGGER_STEPS * (3 if choices.preset == "thorough" else 1)
        return _DAGGER | {"steps": steps}


class PadSettings(MethodSettings):
    augments = False
    paper = {"auxiliary_batch_size": 128, "auxiliary_learning_rate": 1e-3}


class CurlSettings(PadSettings):
    paper = PadSettings.paper | {"auxiliary_every": 1}


class SodaSettings(_AsInSoda, _WithTargetBranch):
    paper = {"auxiliary_batch_size": 256}


class SveaSettings(_AsInSoda):
    has_auxiliary_loss = False
    paper = _SHIFTED

    @classmethod
    def defaults(cls, choices: Choices) -> Values:
        """Where T2RD has two phases, its nearest rival gets the same start and augmentations."""
        share = _second_phase_share(choices)
        as_t2rd = {"clean_share": round(1 - share, 2), "overlay_probability": 0.5}
        return super().defaults(choices) | (as_t2rd if share else {})


class TldaSettings(MethodSettings):
    """TLDA."""

    has_auxiliary_loss = False
    paper = _SHIFTED | {"encoder_layers": 4, "mu_size": 50}
    published = _CONVOLUTION

    tlda_grid: int = Field(12, ge=2, le=256)
    """TLDA probes this many places along each side of the picture."""


class PiegSettings(MethodSettings):
    """PIE-G."""

    has_auxiliary_loss = False
    paper = _SHIFTED | {"mu_size": 256, "learning_rate": 1e-4, "batch_size": 256, "return_steps": 3}
    published = _OVERLAY

    pieg_weights: str | None = None
    """A ResNet-18 safetensors file for PIE-G; the model hub's without it."""


class SgqnSettings(_AsInSoda):
    """SGQN."""

    paper = _SHIFTED | {"auxiliary_batch_size": 128}

    sgqn_quantile: float = Field(0.95, gt=0, lt=1)
    """Share of the pixels that SGQN's mask leaves out."""
    sgqn_weight: float = Field(1.0, ge=0)
    """Of SGQN's demand that masking leave the values unchanged."""

    @classmethod
    def _published(cls, choices: Choices) -> Values:
        quantile = 0.98 if choices.task == "cartpole-swingup" else 0.9
        own = {} if choices.in_cell else {"sgqn_quantile": quantile, "sgqn_weight": 0.5}
        return super()._published(choices) | own


class SpdSettings(MethodSettings):
    paper = _SHIFTED | SPD_AGENT | {"auxiliary_every": 1, "auxiliary_learning_rate": 1e-3}
    published = {"strong_augmentation": "spd"}


class TrpSettings(MethodSettings):
    """TRP."""

    paper = _SHIFTED | {"batch_size": 256, "auxiliary_batch_size": 256}
    published = _OVERLAY

    trp_horizon: int = Field(10, ge=1, le=1000)
    """Steps whose return TRP predicts."""


class BaselineSettings(TrpSettings, SgqnSettings, PiegSettings, TldaSettings):
    """The baselines."""


BY_METHOD: dict[str, type[MethodSettings]] = {
    "t2rd": T2rdSettings, "bit": BitSettings, "sac": PlainSacSettings, "drq": DrqSettings,
    "curl": CurlSettings, "pad": PadSettings, "soda": SodaSettings, "svea": SveaSettings,
    "tlda": TldaSettings, "pieg": PiegSettings, "sgqn": SgqnSettings, "spd": SpdSettings,
    "trp": TrpSettings, DAGGER: DaggerSettings,
}  # fmt: skip
