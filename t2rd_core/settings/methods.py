"""The settings that only some methods read."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from t2rd_core.settings.groups import Group


class TargetBranchSettings(Group):
    """The target branch, which is a slowly updated copy of the encoder."""

    needs = {"method": ("t2rd", "bit", "soda")}

    ema_rate: float = Field(0.05, gt=0, le=1)
    """The rate (rho) at which the target branch follows the online one. With 1, the two are
    equal."""
    normalised_losses: bool = True
    """Compare unit vectors, and not raw ones, in the losses of T2RD and BiT."""


class T2rdSettings(Group):
    """The settings of T2RD, its ablations and its variants."""

    needs = {"method": ("t2rd",)}

    consistency_weight: float = Field(1.0, ge=0)
    """The weight of the consistency loss (lambda 1)."""
    reconstruction_weight: float = Field(1.0, ge=0)
    """The weight of the cross-reconstruction loss (lambda 2)."""
    dynamics_weight: float = Field(0.1, ge=0)
    """The weight of the cross-dynamics loss (lambda 3)."""
    map_consistency_weight: float = Field(0.0, ge=0)
    """The weight of a consistency loss on the encoder's feature map z, which the paper does not
    have."""
    action_consistency_weight: float = Field(0.0, ge=0)
    """The weight of the KL divergence between the actions on the clean and on the augmented view,
    which the paper does not have."""
    predictor: bool = False
    """Put the predictor h between mu and T2RD's losses."""
    reconstruction: Literal["cross", "alternative", "dual", "non_cross", "pixel"] = "cross"
    """What is rebuilt: the clean z from the augmented mu and the clean epsilon (cross), the reverse
    (alternative), both (dual), the clean z from its own parts (non_cross), or the clean image
    (pixel)."""
    prediction: Literal["cross", "non_cross"] = "cross"
    """Whether the dynamics loss predicts the next mu of the clean view (cross) or of the augmented
    view (non_cross)."""
    online_style: bool = False
    """Take the clean epsilon from the online network, so that its head is trained."""
    distil_share: float = Field(0.0, ge=0, lt=1)
    """SAC learns alone at first. In this last share of the run, T2RD's losses train the encoder
    against a frozen target. With 0, both learn together."""
    distil_muon_rate: float = Field(0.0, ge=0)
    """Muon's learning rate in that phase, for the destyler, or else for the small encoder's
    convolutions and the layer after them. With 0, Adam trains them too."""
    destyling_weight: float = Field(0.0, ge=0)
    """In that phase, a destyler in front of the encoder learns to repaint each paired view as the
    plain one. This is the weight of its loss. With 0 there is no destyler, as in the paper."""
    distil_clean_share: float = Field(0.0, ge=0, lt=1)
    """This share of that phase's views is left as it is, so that the policy keeps its skill in the
    training look."""
    hidden_share: float = Field(0.0, ge=0, lt=1)
    """In this share of that phase's pairs, the goal or the tool is hidden. The policy learns to
    tell them from the others, and which views earn the reward for success. With 0, its file has
    neither confidence nor arrival."""


class BitSettings(Group):
    """The settings of BiT and its ablations."""

    needs = {"method": ("bit",)}

    action_weight: float = Field(1.0, ge=0)
    """The weight of the inverse model's loss. At 0 the other two models take the true action."""
    forward_weight: float = Field(1.0, ge=0)
    """The weight of the forward model's loss."""
    backward_weight: float = Field(1.0, ge=0)
    """The weight of the backward model's loss."""


class TldaSettings(Group):
    """The settings of TLDA."""

    needs = {"method": ("tlda",)}

    tlda_grid: int = Field(12, ge=2, le=256)
    """TLDA probes this many positions along each side of the image."""


class PiegSettings(Group):
    """The settings of PIE-G."""

    needs = {"method": ("pieg",)}

    pieg_weights: str | None = None
    """A ResNet-18 safetensors file for PIE-G. Without it, the weights are downloaded from the
    Hugging Face Hub."""


class SgqnSettings(Group):
    """The settings of SGQN."""

    needs = {"method": ("sgqn",)}

    sgqn_quantile: float = Field(0.95, gt=0, lt=1)
    """The share of the pixels that SGQN's mask leaves out."""
    sgqn_weight: float = Field(1.0, ge=0)
    """The weight of SGQN's consistency loss, which keeps the values of masked and unmasked images
    equal."""


class TrpSettings(Group):
    """The settings of TRP."""

    needs = {"method": ("trp",)}

    trp_horizon: int = Field(10, ge=1, le=1000)
    """The number of steps whose return TRP predicts."""
