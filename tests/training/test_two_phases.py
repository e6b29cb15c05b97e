"""A run with no labels: SAC on plain images, then T2RD's losses on pairs."""

from contextlib import closing
from functools import partial

import numpy as np
import onnx
from runs import TINY, t2rd

from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.loop import Trainer, label_keywords
from t2rd_core.training.run_folder import RunFolder
from t2rd_sim import ENV_IDS
from t2rd_sim.factory import make_env

SMALL = {"protocol": "pixels", "image_size_px": 16, "encoder_channels": 8, "envs": 2, "cores": 1}
SMALL |= {"steps": 100, "warmup_steps": 12, "batch_size": 4, "auxiliary_batch_size": 4}


def test_pairs_are_kept_only_for_the_second_phase_also_across_a_checkpoint():
    settings = resolve(SMALL)
    assert label_keywords(settings) == {}
    make = partial(make_env, ENV_IDS["reach"], **settings.training_env)
    with closing(Trainer(settings, make, 2)) as trainer:
        while trainer.steps <= 56:  # the last round began the second phase, with no pair drawn yet
            trainer.advance()
        assert "loss/critic" in trainer.take_metrics()
        saved = trainer.snapshot()
    assert "paired_image" not in saved["replay"]["columns"]
    with closing(Trainer(settings, make, 2, saved)) as trainer:
        while trainer.progress < 1:
            trainer.advance()
        assert {"loss/status", "loss/consistency"} <= (losses := trainer.take_metrics()).keys()
        assert "loss/critic" not in losses and trainer.updates >= 98 * settings.updates_per_step
        assert trainer.replay.added_steps <= 46 and "paired_image" in trainer.replay.columns


def test_a_pair_marks_what_it_hides():
    settings = resolve(SMALL | {"image_size_px": 48, "task": "peg", "hidden_share": 0.6})
    keywords = settings.training_env | {"variation": None, "near_start_share": 0}
    with make_env(ENV_IDS["peg"], **keywords) as env:
        world, shown = env.unwrapped, set()
        world._pair_look.surface = lambda rng: np.full((4, 4, 3), 128, np.uint8)
        env.reset(seed=0)
        for _ in range(25):
            observation, *_, info = env.step(np.zeros(3))
            red, green, _ = np.moveaxis(observation["image"].astype(int), -1, 0)
            assert (red > 3 * green).any() == info["paired_shown"][1]
            red, green, _ = np.moveaxis(info["paired_image"].astype(int), -1, 0)
            if info["paired_shown"][1]:
                assert (red > 3 * green).sum() > 10
            else:  # a block of any colour may lie on it
                assert world._camera._shown.on_goal or not (red > 3 * green).any()
            shown.add(tuple(info["paired_shown"]))
    assert shown == {(1, 1), (1, 0), (0, 1)}


def test_a_run_that_is_out_of_time_ends_with_a_policy_that_reports_its_status(tmp_path):
    t2rd("train", "--out", tmp_path, *TINY, "--protocol", "pixels", "--max-minutes", 1e-4)
    assert RunFolder(tmp_path).read_scores().steps == 2
    policy = Policy(tmp_path, "cpu")
    answer = policy.observe(np.zeros((16, 16, 3), np.uint8))
    assert (answer.keypoints, answer.confidence.shape, answer.arrival.shape) == (None, (2,), (1,))
    assert policy.info.thresholds.keys() == {"confidence", "arrival"}
    names = [weight.name for weight in onnx.load(policy.path).graph.initializer]
    # A convolution loses its name when its batch normalisation is folded into it.
    parts = {name.split(".")[1] for name in names if not name.startswith("onnx::Conv_")}
    assert parts == {"destyler", "encoder", "head", "actor"}
