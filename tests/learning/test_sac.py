import copy
import math

import numpy as np
import pytest
import torch
from synthetic import PAPER, SIZES, changed_parts, learner_and_replay
from torch.distributions import Normal, TanhTransform, TransformedDistribution, kl_divergence
from torch.utils._python_dispatch import TorchDispatchMode

from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.networks import Actor
from t2rd_core.learning.optimisers import orthogonalised
from t2rd_core.learning.vision.encoders import Encoder
from t2rd_core.learning.vision.hourglass import HourglassEncoder
from t2rd_core.learning.vision.keypoint_encoder import KeypointEncoder
from t2rd_core.settings.method_registry import method_names
from t2rd_core.settings.resolve import resolve

ON_IMAGES = {"stored_features": False, "critic_input": "mu", "augmented_critic_share": 0.5}
VARIANTS = {
    "fast": {},
    "sac with keypoints": {"method": "sac"},
    "stack and position": {"frames": 3, "proprio": True},
    "critics on mu": {"critic_input": "mu", "proprio": True},
    "state critics on images": {"stored_features": False},
    "small encoder": ON_IMAGES | {"encoder": "small", "keypoint_weight": 0},
    "keypoints and critics on images": ON_IMAGES,
    "untaught keypoints": ON_IMAGES | {"keypoint_weight": 0, "offset_weight": 0},
    "state critics, small encoder": {"protocol": "papers", "critic_input": "state"},
    "curl with the offset": {"method": "curl", "offset_weight": 1},
    "one render": {"paired": False, "return_steps": 2},
    "dual with keypoints": {"reconstruction": "dual", "online_style": True},
    "bfloat16": {"precision": "bfloat16"},
    "three-step returns": {"protocol": "papers", "return_steps": 3},
    "bit with keypoints": {"method": "bit", "protocol": "deployment"},
    "paired svea": {"method": "svea", "paired": True},
    "tlda with position": {"method": "tlda", "proprio": True},
    **{f"fast {name}": {"method": name, "protocol": "papers"} for name in method_names()},
    **{f"paper {name}": PAPER | {"method": name, "frames": 3} for name in method_names()},
}


def rng():
    return np.random.default_rng(0)


def updates(learner, replay, count=2):
    return {k: v for i in range(count) for k, v in learner.update(replay, i, rng()).items()}


def auxiliary_batch(learner, replay):
    return learner.auxiliary_batch(replay.sample(4, rng()))


class NoReadBack(TorchDispatchMode):
    """Fails on the operations that make the host wait for a GPU."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not any(name in str(operation) for name in ("_local_scalar", "nonzero", "equal"))
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_update_trains_the_whole_policy_and_reads_nothing_back(variant):
    learner, replay = learner_and_replay(**VARIANTS[variant])
    metrics = {}
    with NoReadBack():
        updates(learner, replay)
    changed = changed_parts(learner, lambda: metrics.update(updates(learner, replay)))
    assert {"encoder", "actor_head", "actor", "critic", "target_critic", "log_alpha"} <= changed
    assert all(value.isfinite() for value in metrics.values())


def test_distilling_follows_sac_and_leaves_its_teacher_and_the_actor_alone():
    learner, replay = learner_and_replay(protocol="papers", distil_share=0.25, steps=8000)
    teacher = learner.method.target_encoder

    def update(index):
        learner.schedule(2 * index + 1)
        metrics, before = {}, copy.deepcopy(teacher.state_dict())
        changed = changed_parts(
            learner, lambda: metrics.update(learner.update(replay, index, rng()))
        )
        moved = any(
            not torch.equal(before[name], now) for name, now in teacher.state_dict().items()
        )
        return changed, set(metrics), moved

    changed, losses, teacher_moved = update(2998)
    assert {"encoder", "actor", "critic"} <= changed and teacher_moved
    assert "loss/consistency" not in losses | update(2999)[1]
    changed, losses, teacher_moved = update(3000)
    assert "encoder" in changed and not {"actor", "critic"} & changed and not teacher_moved
    assert "loss/consistency" in losses

    rates = []
    for steps in (0, 6000, 6008, 8000):
        learner.schedule(steps)
        rates.append(learner.snapshot()["optimisers"][-1]["param_groups"][0]["lr"])
    assert np.divide(rates, rates[0]) == pytest.approx([1, 0.1, 1, 0.1])


def test_a_view_that_hides_the_goal_teaches_the_encoder_the_status_and_nothing_else():
    def hide_goal(step, index):
        step["paired_shown"] = np.float32([[1, 0]] * 2)

    learner, replay = learner_and_replay(protocol="pixels", edit=hide_goal, progress=0.6)
    losses = learner.method.auxiliary_losses(auxiliary_batch(learner, replay))
    weights = [*learner.method.encoder.parameters(), *learner.method.actor_head.parameters()]
    assert losses.pop("destyling") > 0  # the plain view hides the goal too
    for name, loss in losses.items():
        slopes = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
        assert any(slope is not None and slope.any() for slope in slopes) == (name == "status")
    with NoReadBack():
        updates(learner, replay, 30)
    outputs = learner.policy.outputs(replay.sample(4, rng()).now("paired_image"))
    assert (outputs.confidence[:, 0] > 0.6).all() and (outputs.confidence[:, 1] < 0.4).all()
    assert (outputs.arrival < 0.4).all()  # though these steps were successes


def test_the_cost_of_contact_fades_into_the_critics_targets():
    def strike(step, index):
        step["impact_cost"] = np.full(2, 2, np.float32)

    given = {"task": "peg", "protocol": "pixels", "impact_free_share": 0.2, "return_steps": 1}
    learner, replay = learner_and_replay(edit=strike, **given)
    targets = []
    for progress in (0.1, 0.25, 0.4):
        learner.schedule(progress * learner.settings.steps)
        torch.manual_seed(0)
        targets.append(learner.critic_batch(replay.sample(4, rng())).target.mean().item())
    assert np.subtract(targets, targets[-1]) == pytest.approx([2, 1, 0], abs=1e-4)


def test_the_action_loss_grows_with_the_divergence_from_the_clean_views_action():
    learner, replay = learner_and_replay(protocol="papers", action_consistency_weight=2)
    batch, method = auxiliary_batch(learner, replay), learner.method
    mus = (
        method.actor_head(method.encoder(x).z) for x in (batch.views.clean, batch.views.augmented)
    )
    clean, styled = (Normal(mean, log.exp()) for mean, log in map(learner.actor.gaussian, mus))
    expected = 2 * kl_divergence(clean, styled).mean(dim=1).log1p().mean().item()
    loss = method.auxiliary_losses(batch)["action_consistency"]
    assert expected > 0.01 and loss.item() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("hold_steps", [1, 4])
def test_exploration_noise_is_held_for_as_long_as_is_asked(hold_steps):
    learner, _ = learner_and_replay(protocol="papers", exploration_hold_steps=hold_steps)
    step = {"image": np.zeros((2, 32, 32, 3), np.uint8)}
    actions = np.array([learner.act(step)[0] for _ in range(200)])
    assert np.diff(actions, axis=0).any(-1).mean() == pytest.approx(1 / hold_steps, abs=0.07)
    learner.schedule(learner.settings.run.steps // 2)
    assert np.diff([learner.act(step)[0] for _ in range(20)], axis=0).any(-1).all()


@pytest.mark.parametrize(
    ("method", "own_loss"), [("svea", "loss/augmented_critic"), ("t2rd", "loss/consistency")]
)
def test_a_method_is_plain_sac_for_its_clean_share(method, own_loss):
    learner, replay = learner_and_replay(
        protocol="papers", method=method, clean_share=0.25, steps=8000
    )
    learner.schedule(1999)
    assert own_loss not in learner.update(replay, 999, rng())
    learner.schedule(2001)
    assert {"loss/critic", own_loss} <= learner.update(replay, 1001, rng()).keys()


def test_the_target_encoder_for_the_next_action_saves_a_pass_and_starts_with_the_same_target():
    def target_and_passes(encoder):
        torch.manual_seed(0)
        learner, replay = learner_and_replay(protocol="papers", next_action_encoder=encoder)
        passes = []
        learner.method.encoder.register_forward_hook(lambda *_: passes.append(1))
        return learner.critic_batch(replay.sample(4, rng())).target, len(passes)

    (online, two), (target, one) = map(target_and_passes, ("online", "target"))
    assert (two, one) == (2, 1) and torch.allclose(online, target)


@pytest.mark.parametrize("variant", ["fast", "sac with keypoints", "critics on mu", "fast t2rd"])
def test_every_stored_column_is_read_and_every_encoder_runs(variant, monkeypatch):
    learner, replay = learner_and_replay(**VARIANTS[variant])
    read, ran, fetch = set(), set(), replay.read
    monkeypatch.setattr(replay, "read", lambda name, *rows: read.add(name) or fetch(name, *rows))
    encoders = {part for part in learner.modules() if isinstance(part, Encoder)}
    for encoder in encoders:
        encoder.register_forward_hook(lambda module, *_: ran.add(module))
    updates(learner, replay)
    assert read == set(replay.state_dict()["columns"]) and ran == encoders


def test_the_paper_preset_has_the_papers_networks():
    method = make_learner(resolve({"preset": "paper"}), SIZES, torch.device("cpu")).method
    assert sum(isinstance(m, torch.nn.Conv2d) for m in method.encoder.modules()) == 11
    assert method.encoder.size == 14_112
    assert method.actor_head.trunk[0].out_features == 200
    assert [x.shape[1] for x in method.actor_head.split(torch.zeros(1, 14_112))] == [100, 100]


def test_t2rd_losses_equal_the_papers_formulas():
    learner, replay = learner_and_replay(**PAPER)
    updates(learner, replay)  # so that the target branch differs from the online one
    method, batch = learner.method, auxiliary_batch(learner, replay)
    losses, views = method.auxiliary_losses(batch), batch.views

    def distance(a, b):
        return ((2 - 2 * torch.cosine_similarity(a, b)) / a.shape[1]).mean().item()

    content = method.predictor(method.actor_head(method.encoder(views.augmented).z))
    z, next_z = (method.target_encoder(x).z for x in (views.clean, views.next_clean))
    mu, epsilon = method.target_head.split(z)
    rebuilt = method.reconstructor(torch.hstack([content, epsilon]))
    foreseen = method.dynamics(torch.hstack([content, views.batch.now("action")]))
    expected = {
        "consistency": distance(content, mu),
        "reconstruction": 100 * distance(rebuilt, z),
        "dynamics": 0.1 * distance(foreseen, method.target_head(next_z)),
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-3)


def test_the_target_branch_follows_at_rho():
    learner, replay = learner_and_replay(**PAPER)
    target, online = learner.method.target_encoder.layers[0], learner.method.encoder.layers[0]
    before = target.bias.clone()
    learner.update_auxiliary(replay.sample(4, rng()))
    assert torch.allclose(target.bias, 0.995 * before + 0.005 * online.bias, atol=1e-12)
    assert not torch.equal(target.bias, before)


def test_in_the_paper_preset_only_the_critic_shapes_mu_in_rl():
    learner, replay = learner_and_replay(**PAPER)
    batch = replay.sample(4, rng())
    judged = learner.critic_batch(batch)
    critic_step = changed_parts(learner, lambda: learner.update_critic(judged))
    actor_step = changed_parts(learner, lambda: learner.update_actor(batch, judged.z.detach()))
    assert critic_step == {"critic", "actor_head", "encoder"}
    assert actor_step == {"actor", "log_alpha"}


@pytest.mark.parametrize("steps", [1, 3])
def test_the_critics_aim_at_the_rewards_plus_the_lower_discounted_value(steps):
    given = {"initial_temperature": 1e-12, "discount": 0.5}
    learner, replay = learner_and_replay(edit=lambda step, _: step["reward"].fill(8), **given)
    for critic, values in ((learner.critic, (1.0, 2.0)), (learner.target_critic, (6.0, 4.0))):
        critic.weights[-1].data.zero_()
        critic.biases[-1].data[:, 0, 0] = torch.tensor(values)
    batch = replay.sample(4, rng(), steps=steps)
    target = {1: 8 + 4 / 2, 3: 8 + 4 + 2 + 4 / 8}[steps]
    loss = learner.update_critic(learner.critic_batch(batch))["loss/critic"]
    assert loss.item() == pytest.approx((1 - target) ** 2 + (2 - target) ** 2)


def test_the_actors_log_density_is_that_of_a_squashed_gaussian():
    torch.manual_seed(0)
    actor, features = Actor(3, 8, 2), torch.randn(5, 3)
    actor.spread.weight.data.zero_()
    actor.spread.bias.data.fill_(math.atanh(0.5))  # log sigma = -10 + 6 * 1.5
    action, log_density = actor(features)
    gaussian = Normal(actor.mean(actor.body(features)), math.exp(-1))
    expected = TransformedDistribution(gaussian, TanhTransform()).log_prob(action).sum(-1)
    assert torch.allclose(log_density, expected, atol=1e-3)


def test_an_untaught_keypoint_encoder_is_the_one_that_is_named_and_reports_no_keypoints():
    untaught = {"keypoint_weight": 0, "stored_features": False}
    for network, kind in (("unet", KeypointEncoder), ("hourglass", HourglassEncoder)):
        policy = learner_and_replay(keypoint_network=network, **untaught)[0].policy
        outputs = policy.outputs(torch.zeros(2, 80, 80, 3))
        assert type(policy.encoder) is kind
        assert outputs.keypoints is None and outputs.confidence is None


def test_muons_direction_is_close_to_the_nearest_orthogonal_matrix():
    matrix = torch.randn(6, 20, generator=torch.Generator().manual_seed(0))
    matrix[0] *= 10
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.allclose(left.T @ orthogonalised(matrix) @ right.T, torch.eye(6), atol=0.35)


def test_compiled_updates_give_the_same_losses(monkeypatch):
    # This backend traces the graphs as the default one does, but needs no C++ compiler.
    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **kw: compile_(f, backend="aot_eager", **kw))
    plain, compiled = (updates(*learner_and_replay(compile=mode)) for mode in ("never", "always"))
    for name, value in plain.items():
        assert compiled[name].item() == pytest.approx(value.item(), rel=1e-3, abs=1e-5)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("variant", ["fast", "paper t2rd"])
def test_compiled_cuda_updates_never_wait_for_the_device(variant):
    learner, replay = learner_and_replay("cuda", **VARIANTS[variant] | {"compile": "auto"})
    updates(learner, replay, 4)
    torch.cuda.set_sync_debug_mode("error")
    try:
        metrics = updates(learner, replay, 4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.is_cuda and value.isfinite() for value in metrics.values())
