"""The settings that belong to one method each. The others ignore them."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.runtime.settings import Settings
from t2rd_core.variation import Variation


class T2rdSettings(Settings):
    """T2RD, its ablations and its variants."""

    model_config = Variation.model_config

    consistency_weight: float = Field(1.0, ge=0)
    """Lambda 1."""
    reconstruction_weight: float = Field(1.0, ge=0)
    """Lambda 2, of cross-reconstruction."""
    dynamics_weight: float = Field(0.1, ge=0)
    """Lambda 3, of cross-dynamics."""
    predictor: bool = False
    """Put the predictor h between mu and T2RD's losses."""
    reconstruction: Literal["cross", "alternative", "dual", "non_cross", "pixel"] = "cross"
    """What is rebuilt, and from which views' mu and epsilon."""
    prediction: Literal["cross", "non_cross"] = "cross"
    """Foretell the next mu of the clean view, or of the augmented one."""
    online_style: bool = False
    """Take the clean epsilon from the online network, so that its head is trained."""


class BitSettings(Settings):
    """BiT and its ablations."""

    model_config = Variation.model_config

    action_weight: float = Field(1.0, ge=0)
    """Of the inverse model's loss. At 0 the other two take the true action."""
    forward_weight: float = Field(1.0, ge=0)
    """Of the forward model's loss."""
    backward_weight: float = Field(1.0, ge=0)
    """Of the backward model's loss."""


class BaselineSettings(Settings):
    """The baselines."""

    model_config = Variation.model_config

    sgqn_quantile: float = Field(0.95, gt=0, lt=1)
    """Share of the pixels that SGQN's mask leaves out."""
    sgqn_weight: float = Field(1.0, ge=0)
    """Of SGQN's demand that masking leave the values unchanged."""
    tlda_grid: int = Field(12, ge=2)
    """TLDA probes this many places along each side of the picture."""
    trp_horizon: int = Field(10, ge=1)
    """Steps whose return TRP predicts."""
    pieg_weights: str | None = None
    """A ResNet-18 safetensors file for PIE-G; the model hub's without it."""
