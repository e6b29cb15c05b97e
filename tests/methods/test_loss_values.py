"""Each loss on a case small enough to work out on paper, with arithmetic for networks."""

from math import exp, log
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from synthetic import learner_and_replay
from torch import nn

from t2rd_core.learning.method import AuxiliaryBatch, CriticBatch
from t2rd_core.learning.vision.encoders import Encoding
from t2rd_core.methods.sgqn import GuidedBackpropagation


class Fn(nn.Module):
    def __init__(self, function, **more):
        super().__init__()
        self.forward = function
        self.__dict__.update(more)


def encoder(factor=1):
    def encode(images):
        return Encoding(factor * images.flatten(1), images)

    return Fn(encode, encode_with=lambda _, x: encode(x), layers=nn.Sequential())


SAME, PLUS_ONE = nn.Identity(), Fn(lambda x: x + 1)
SUM = Fn(lambda x: x.sum(1, keepdim=True))
HALVES = Fn(lambda z: z[:, :1], split=lambda z: (z[:, :1], z[:, 1:]))


def method_with(settings, **parts):
    method = learner_and_replay(protocol="papers", **settings)[0].method
    for name, part in ({"encoder": encoder(), "critic_head": SAME} | parts).items():
        setattr(method, name, part)
    return method


def views_of(action=None, again=None, following=None, **images):
    views = SimpleNamespace(**{k: torch.as_tensor(v).float() for k, v in images.items()})
    views.batch = SimpleNamespace(now=lambda _: torch.tensor(action))
    views.again, views.following = lambda centred=False: again, lambda: following
    return views


def auxiliary(method, views, sac=None):
    return numbers(method.auxiliary_losses(AuxiliaryBatch(sac, views, method)))


def critic(method, views, sac, target):
    batch = CriticBatch(sac, views, views.clean.flatten(1), torch.tensor(target))
    return numbers(method.critic_losses(batch))


def numbers(losses):
    return pytest.approx({name: loss.item() for name, loss in losses.items()}, rel=1e-4)


T2RD = {"consistency": (6 - 2) ** 2, "reconstruction": 2 * 16 / 2, "dynamics": 0.1 * 0.5**2}


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({}, {}),
        ({"reconstruction": "alternative"}, {"reconstruction": 8**2 + 7**2}),
        ({"reconstruction": "dual"}, {"reconstruction": (16 + 8**2 + 7**2) / 2}),
        ({"reconstruction": "non_cross"}, {"reconstruction": 1**2 + 2**2}),
        ({"reconstruction": "pixel"}, {"reconstruction": (6 - 1 / 255) ** 2 + (4 - 2 / 255) ** 2}),
        ({"online_style": True}, {"reconstruction": 4**2 + 2**2}),
        ({"prediction": "non_cross"}, {"dynamics": 0.1 * 1.5**2}),
        ({"consistency_weight": 0}, {"consistency": None}),
        ({"map_consistency_weight": 2}, {"map_consistency": 2 * (3**2 + 3**2) / 2}),
    ],
)
def test_t2rd_and_its_variants(settings, changed):
    # The target doubles: clean z is (2, 4), the next (6, 0), augmented (10, 14), its next (8, 2).
    # The online content is 5 + 1 and its style 7.
    method = method_with(
        {"normalised_losses": False, "reconstruction_weight": 2} | settings,
        target_encoder=encoder(2), actor_head=HALVES, target_head=HALVES, predictor=PLUS_ONE,
        reconstructor=SAME, dynamics=SUM,
    )  # fmt: skip
    views = views_of(
        [[0.5]], clean=[[1, 2]], next_clean=[[3, 0]], augmented=[[5, 7]], next_augmented=[[4, 1]]
    )
    assert auxiliary(method, views) == {k: v for k, v in (T2RD | changed).items() if v is not None}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"action": 0.25**2, "forward": 0.5**2, "backward": 4.5**2}),
        ({"action_weight": 0}, {"forward": 0.25**2, "backward": 4.25**2}),
        ({"forward_weight": 0}, {"action": 0.25**2, "backward": 4.5**2}),
        ({"forward_weight": 0, "backward_weight": 0}, {"action": 0.25**2}),
    ],
)
def test_bit_and_its_ablations(settings, expected):
    # z' is 5 + 1, z is 2 and the next z is 6. The predicted action is 12 / 24, the true one 0.25.
    method = method_with(
        {"method": "bit"} | settings,
        target_encoder=encoder(2), projector=SAME, target_projector=SAME, predictor=PLUS_ONE,
        inverse_model=Fn(lambda x: SUM(x) / 24), forward_model=SUM, backward_model=SUM,
    )  # fmt: skip
    views = views_of([[0.25]] * 2, clean=[[1]] * 2, next_clean=[[3]] * 2, augmented=[[5]] * 2)
    assert auxiliary(method, views) == expected


def test_soda_compares_directions():
    parts = {"target_encoder": encoder(2), "projector": SAME, "target_projector": SAME}
    method = method_with({"method": "soda"}, predictor=PLUS_ONE, **parts)
    views = views_of(augmented=[[2, 3]], again=views_of(clean=[[4, 3]]))
    assert auxiliary(method, views) == {"consistency": (0.8 - 0.6) ** 2}


def test_curl():
    method = method_with(
        {"method": "curl"}, bilinear=nn.Parameter(torch.tensor([[1.0, 3], [0, 2]]))
    )
    views = views_of(clean=torch.eye(2), again=views_of(clean=torch.eye(2)))
    sac = SimpleNamespace(target_mu=lambda x: 2 * x)  # so the logits are [[2, 6], [0, 4]]
    assert auxiliary(method, views, sac) == {
        "contrastive": (log(1 + exp(4)) + log(1 + exp(-4))) / 2
    }


def test_pad():
    method = method_with({"method": "pad"}, projector=SAME, inverse_model=Fn(lambda x: x.diff()))
    views = views_of([[0.5], [1.0]], clean=[[1], [2]], following=views_of(clean=[[3], [2]]))
    assert auxiliary(method, views) == {"inverse": (1.5**2 + 1**2) / 2}


def linear_critics(weights):
    """Q2 is twice Q1."""
    return SimpleNamespace(values=lambda z, _: torch.stack([z @ weights, 2 * z @ weights]))


@pytest.mark.parametrize("name", ["sac", "drq", "svea", "pieg"])
def test_critic_losses(name):
    views, sac = views_of(clean=[[2]], augmented=[[3]]), linear_critics(torch.ones(1))
    clean, augmented = 1**2 + 3**2, 2**2 + 5**2
    halves = {"critic": clean / 2, "augmented_critic": augmented / 2}
    expected = {"critic": clean} if name in ("sac", "drq") else halves
    assert critic(method_with({"method": name}), views, sac, [1.0]) == expected


def test_tlda_protects_the_place_that_the_actor_reads():
    method = method_with({"method": "tlda", "image_size_px": 28, "tlda_grid": 4})
    clean = torch.zeros(1, 3, 28, 28)
    clean[0, 0, 10, 17] = 100
    read = torch.zeros(3 * 28 * 28)
    read[10 * 28 + 17] = 1
    sac = linear_critics(read + read.roll(28 * 28 + 17 * 28 - 17))  # and a far corner's green
    sac.actor_outputs = lambda z, _: (z @ read)[:, None]
    views = views_of(clean=clean, augmented=torch.full_like(clean, 7))

    scores = method.sensitivity(CriticBatch(sac, views, clean.flatten(1), None))[0]
    lost = 100 - gaussian_filter(clean[0, 0].numpy(), 3)[10, 17]
    y, x = np.meshgrid(*[np.arange(3, 28, 7)] * 2, indexing="ij")
    bump = np.exp(-((y - 10) ** 2 + (x - 17) ** 2) / (2 * 5**2))
    assert scores.numpy() == pytest.approx((lost * bump) ** 2 / 2, rel=0.01, abs=0.01)
    expected = {"critic": 100**2 / 2, "augmented_critic": (7**2 + 114**2) / 2}
    assert critic(method, views, sac, [100.0]) == expected


def test_guided_backpropagation_drops_negative_gradients_at_each_relu():
    x = torch.tensor([1.0, 1.0, -1.0], requires_grad=True)
    weights = torch.tensor([2.0, -3.0, 4.0])
    with GuidedBackpropagation():
        total = x.relu() @ weights + nn.ReLU(inplace=True)(10 * x) @ weights
    assert torch.autograd.grad(total, x)[0].tolist() == [22, 0, 0]


def test_sgqn(monkeypatch):
    # Of four pixels, the third has the largest weight in any channel.
    weights = torch.tensor([[1.0, 0, 0, 0], [0, 2, 0, 0], [0, 0, -5, 0]]).flatten()
    clean = torch.tensor([10.0, 20, 30, 50]).repeat(3).view(1, 3, 2, 2)
    decoder = Fn(lambda _: torch.full((1, 3, 2, 2), 1.0))
    settings = {"method": "sgqn", "sgqn_quantile": 0.75, "sgqn_weight": 0.5}
    method, sac = method_with(settings, decoder=decoder), linear_critics(weights)
    views = views_of([[0.0]], clean=clean, augmented=clean)
    monkeypatch.setattr(torch, "rand", lambda *_, **__: torch.tensor(0.75))  # the grey is 40
    change = 1 * (40 - 10) + 2 * (40 - 20)
    expected = {"critic": 100**2 + 200**2, "masked": 0.5 * (change**2 + (2 * change) ** 2)}
    assert critic(method, views, sac, [0.0]) == expected
    assert auxiliary(method, views, sac) == {
        "saliency": (log(1 + exp(-1)) + 3 * log(1 + exp(1))) / 4
    }


def test_spd():
    judge = nn.Linear(2, 1, bias=False)
    judge.weight.data = torch.tensor([[1.0, 0]])
    method = method_with(
        {"method": "spd"}, inverse_model=SUM, discriminator=judge,
        forward_model=Fn(lambda x: x[:, 1:]),
    )  # fmt: skip
    views = views_of(
        [[1.0]], clean=[[1, 0]], next_clean=[[3, 4]], augmented=[[3, 0]], next_augmented=[[0, 2]]
    )
    # The guesses are 10 and 3, and the foreseen latents (0, 3) and (0, 10).
    assert auxiliary(method, views) == {
        "inverse": 0.1 * (9**2 + 2**2) / 2,
        "forward": -0.1 * (1 + 0.8) / 2,
        "adversarial": 0.001 * log(1 + exp(-2)),
        "discriminator": 0.001 * log(1 + exp(2)),
    }


def test_trp():
    predictor = Fn(lambda image, actions: image[:, 0] + actions.sum((1, 2)))
    method = method_with(
        {"method": "trp", "discount": 0.5}, projector=SAME, return_predictor=predictor
    )
    views = views_of(again=views_of(clean=[[1]], augmented=[[4]]))
    views.batch.actions = lambda: torch.tensor([[[0.5], [1.5]]])
    views.batch.discounted_return = lambda discount: torch.tensor([1 + discount * 2])
    assert auxiliary(method, views) == {"return": (1**2 + 4**2) / 2}
