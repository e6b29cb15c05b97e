"""Which networks each loss can change."""

import numpy as np
import pytest
import torch
from synthetic import PAPER, learner_and_replay

from t2rd_core.settings.method_registry import method_names

CONTENT = "encoder trunk content predictor"
BIT = "encoder projector predictor inverse_model"
CRITIC = "encoder critic_head critic"
SVEA = {"critic": CRITIC, "augmented_critic": CRITIC}
# PAPER's T2RD has one head for the actor and the critics, whose parts are named here.
REACHED = {
    "sac": {},
    "drq": {},
    "t2rd": {
        "critic": "encoder trunk content critic",
        "consistency": CONTENT,
        "reconstruction": f"{CONTENT} reconstructor",
        "dynamics": f"{CONTENT} dynamics",
    },
    "bit": {"action": BIT, "forward": f"{BIT} forward_model", "backward": f"{BIT} backward_model"},
    "curl": {"contrastive": "encoder critic_head bilinear"},
    "pad": {"inverse": "encoder own_layers projector inverse_model"},
    "soda": {"consistency": "encoder projector predictor"},
    "svea": SVEA,
    "tlda": SVEA,
    "pieg": SVEA,
    "sgqn": {"masked": CRITIC, "saliency": "encoder critic_head decoder"},
    "spd": {
        "inverse": "encoder critic_head inverse_model",
        "forward": "encoder critic_head inverse_model forward_model",
        "adversarial": "encoder critic_head",
        "discriminator": "discriminator",
    },
    "trp": {"return": "encoder projector return_predictor"},
}


def reached_weights(**given):
    """Those whose gradient is not all zero. Narrower layers may start with every ReLU off."""
    learner, replay = learner_and_replay(**PAPER | {"hidden_size": 128} | given)
    # The paper's encoder starts with its centre taps alone, and so reads too few pixels to rank.
    for weight in learner.method.encoder.parameters():
        weight.data += 0.01 * torch.randn_like(weight)
    batch = replay.sample(12, np.random.default_rng(0), steps=learner.method.auxiliary_steps)
    losses = learner.method.critic_losses(learner.critic_batch(batch))
    losses |= learner.method.auxiliary_losses(learner.auxiliary_batch(batch))
    weights = {name: w for name, w in learner.named_parameters() if w.requires_grad}
    reached = {}
    for name, loss in losses.items():
        gradients = torch.autograd.grad(
            loss, list(weights.values()), retain_graph=True, allow_unused=True
        )
        reached[name] = {
            k.removeprefix("method.")
            for k, g in zip(weights, gradients, strict=True)
            if g is not None and g.any()
        }
    return reached


def networks(names):
    shared = any(".trunk." in name for name in names)
    return {(n.removeprefix("actor_head.") if shared else n).split(".")[0] for n in names}


@pytest.mark.parametrize("method", method_names())
def test_each_loss_reaches_what_its_paper_names(method):
    reached = reached_weights(method=method)
    expected = {"critic": CRITIC} | REACHED[method]
    assert {k: networks(v) for k, v in reached.items()} == {
        k: set(v.split()) for k, v in expected.items()
    }


@pytest.mark.parametrize(
    ("settings", "loss", "expected"),
    [
        ({"reconstruction": "alternative"}, "reconstruction", "encoder trunk style reconstructor"),
        ({"reconstruction": "dual"}, "reconstruction", f"{CONTENT} style reconstructor"),
        (
            {"reconstruction": "non_cross"},
            "reconstruction",
            "encoder trunk content style reconstructor",
        ),
        ({"reconstruction": "pixel"}, "reconstruction", f"{CONTENT} reconstructor"),
        ({"online_style": True}, "reconstruction", f"{CONTENT} style reconstructor"),
        ({"prediction": "non_cross"}, "dynamics", f"{CONTENT} dynamics"),
        (
            {"method": "bit", "action_weight": 0},
            "forward",
            "encoder projector predictor forward_model",
        ),
        ({"method": "bit", "action_weight": 0}, "backward", "backward_model"),
    ],
)
def test_variants_reach_what_their_definitions_imply(settings, loss, expected):
    assert networks(reached_weights(**settings)[loss]) == set(expected.split())


def test_pad_shares_eight_of_the_eleven_convolutions():
    names = reached_weights(method="pad")["inverse"]
    counts = [
        sum(n.startswith(part) and n.endswith("weight") for n in names)
        for part in ("encoder", "own")
    ]
    assert counts == [8, 3]


def test_pieg_trains_no_weight_of_the_resnet():
    names = reached_weights(method="pieg")["critic"]
    assert {name.split(".")[1] for name in names if name.startswith("encoder")} == {"mix"}
