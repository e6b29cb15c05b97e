"""DAgger: the geometry between keypoints and the actor, and a run from end to end."""

from dataclasses import asdict

import numpy as np
import pytest
import torch

from t2rd_cli.main import main
from t2rd_core.errors import InputError
from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.learner import make_learner
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.pose_policy import action_of, answer_for
from t2rd_core.learning.vision.locator import Locator
from t2rd_core.learning.vision.rays import Detection
from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.idle import idle_warnings
from t2rd_core.settings.resolve import resolve
from t2rd_core.training.loop import label_keywords
from t2rd_sim.env import CellEnv

LABELS = {"labels": True, "more_labels": ["in_view", "wrist"], "proprio": True}


def located(env, seen, info, change=lambda wrist: wrist, **optional):
    def detection(prefix):
        keypoints, shown = (torch.tensor(info[prefix + n])[None] for n in ("keypoints", "in_view"))
        return Detection(keypoints, shown.clamp(max=1))

    names = ("tool_position", "tool_yaw", "gripper_opening")
    readings = [torch.tensor(seen.get(name, np.zeros(1, np.float32)))[None] for name in names]
    return Locator(env.robot)(detection(""), change(detection("wrist_")), *readings, **optional)


def true_offsets_m(cell):
    tool, *others = cell.task.placements(cell)
    return np.array([other.position_m[:2] - tool.position_m[:2] for other in others])


@pytest.mark.parametrize(
    ("errors", "far_m", "near_m"),
    [({}, 0.003, 0.0006), ({"wrist_shift_m": 0.015, "wrist_tilt_deg": 3}, 0.003, 0.0015)],
)
def test_true_keypoints_give_the_true_offset_even_from_a_misplaced_wrist(errors, far_m, near_m):
    keywords = LABELS | {"variation": errors, "variation_at_bounds": True}
    with CellEnv("insert", "plain", **keywords) as env:
        for seed in range(3):
            seen, info = env.reset(seed=seed)
            if not info["wrist_in_view"][-1]:
                offsets_m = located(env, seen, info).offsets_m[0]
                np.testing.assert_allclose(offsets_m, true_offsets_m(env.cell), atol=far_m)
            while env.cell.tool_position_m[2] > env.robot.things[1].height_m + 0.004:
                seen, *_, info = env.step(env.expert_action())
            offsets_m = located(env, seen, info).offsets_m[0]
            np.testing.assert_allclose(offsets_m, true_offsets_m(env.cell), atol=near_m)


def test_a_cubes_corners_may_swap_names_and_a_covered_wrist_loses_the_tool():
    def swapped(wrist):
        keypoints = wrist.keypoints.clone()
        keypoints[:, -4:] = keypoints[:, [-3, -3, -1, -4]]
        return wrist._replace(keypoints=keypoints)

    with CellEnv("pick", "plain", **LABELS) as env:
        seen, info = env.reset(seed=0)
        while np.hypot(*true_offsets_m(env.cell)[1]) > 0.02:
            seen, *_, info = env.step(env.expert_action() * (1, 1, 1, 0, 1))
        plain = located(env, seen, info)
        torch.testing.assert_close(
            located(env, seen, info, swapped).mu, plain.mu, atol=0.05, rtol=0
        )
        covered = located(env, seen, info, lambda wrist: wrist._replace(shown=0 * wrist.shown))
    assert plain.confidence.tolist() == [[1, 1]] and covered.confidence[0, 0] == 0


def test_the_actors_scale_loses_nothing_of_an_action():
    torch.manual_seed(0)
    action = (torch.rand(200, 5) * 2 - 1) * torch.logspace(-3, -0.16, 200)[:, None]
    yaw_rad = torch.randn(200, 1)
    torch.testing.assert_close(action_of(answer_for(action, yaw_rad), yaw_rad), action)


def test_dagger_learns_the_keypoints_and_the_experts_moves_in_the_states_that_it_meets():
    torch.manual_seed(0)
    small = {"image_size_px": 32, "encoder_channels": 8, "shift_px": 0, "steps": 60}
    small |= {"batch_size": 32, "auxiliary_batch_size": 12, "pose_batch_size": 2}
    small |= {"muon_learning_rate": 0.012, "keypoint_learning_rate": 0.004}  # from scratch
    settings = resolve({"task": "insert", "replay_newest_share": 0.1, "pretrained": "none"} | small)
    with CellEnv("insert", "plain", **settings.policy_env, **label_keywords(settings)) as env:
        rows = [seen | info for seen, info in (env.reset(seed=seed) for seed in range(8))]
        sizes = Sizes(action=4, robot=asdict(env.robot))
    step = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    inputs = {name: torch.from_numpy(step[name]) for name in env.observation_space}
    learner, rng = make_learner(settings, sizes, torch.device("cpu")), np.random.default_rng(0)
    replay = ReplayBuffer(step, learner.replay_columns, 1000, learner.device)
    for first in (True, False):
        replay.add(step | {"first": np.full(8, first)})

    @torch.no_grad()
    def misses():
        outputs = learner.policy.eval().outputs(**inputs)
        found = {"": outputs.keypoints.numpy(), "wrist_": outputs.wrist_keypoints.numpy()}
        off = [abs(x - step[f"{k}keypoints"])[step[f"{k}in_view"] == 1] for k, x in found.items()]
        return np.array([abs(outputs.action.numpy() - wanted).mean(), *map(np.median, off)])

    wanted = step["expert_action"]
    before = misses()
    for index in range(settings.steps):
        learner.schedule(index)
        learner.act(step)
        learner.update(replay, index, rng)
    assert (misses() < 0.7 * before).all()
    assert misses()[0] < 0.6 * abs(wanted - np.median(wanted, axis=0)).mean()  # of any constant


def test_dagger_is_the_default_only_where_it_can_work():
    given = [{"task": "pick"}, {"task": "insert", "preset": "thorough"}, {"task": "peg"}]
    given += [{"task": "pick", "method": "t2rd"}, {"task": "pick", "protocol": "pixels"}]
    assert [resolve(one).method for one in given] == ["dagger"] * 2 + ["t2rd"] * 3
    (warning,) = idle_warnings(resolve({"task": "pick"}), ["discount", "batch_size"])
    assert warning.startswith("discount has no effect")
    with pytest.raises(InputError, match="dagger needs one frame"):
        resolve({"task": "pick", "frames": 2})


def test_a_run_resumes_exports_and_refuses_what_it_cannot_do(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = "--warmup-steps 16 --envs 2 --test-episodes 1 --video-episodes 0 --cores 1"
    assert main(f"train --task insert --out run --steps 32 {short}".split()) == 0
    before = Policy("run", "cpu").info.known_case.action
    assert main("train --out run --resume --steps 64".split()) == 0
    policy = Policy("run", "cpu")
    assert policy.info.method == "dagger" and policy.info.known_case.action != before
    assert [entry.name for entry in policy.spec.action] == ["vx", "vy", "vz", "yaw"]
    assert main("export run --out again.onnx".split()) == 0
    assert Policy("again.onnx", "cpu").info.known_case.action == policy.info.known_case.action
    capsys.readouterr()
    assert main("analyze run".split()) == 2
    assert "reads more" in capsys.readouterr().err
    assert main("train --task reach --method dagger --out other".split()) == 2
    assert "needs a PoseTask" in capsys.readouterr().err


@pytest.mark.parametrize("errors", [{"table_error_m": 0.01}, {"tool_error_m": 0.01}])
def test_insert_measures_the_heights_that_the_joints_have_wrong(errors):
    misses_m = {}
    for tolerant in (True, False):
        keywords = LABELS | {"variation": errors, "variation_at_bounds": True}
        with CellEnv("insert", "plain", image_size_px=16, tolerant=tolerant, **keywords) as env:
            seen, info = env.reset(seed=1)
            while env.cell.tool_position_m[2] > env.robot.things[1].height_m + 0.008:
                seen, *_, info = env.step(env.expert_action())
            offsets_m = located(env, seen, info).offsets_m[0].numpy()
            misses_m[tolerant] = np.abs(offsets_m - true_offsets_m(env.cell)).max()
    assert misses_m[True] < 0.001 and misses_m[False] > 0.004


def test_pick_places_a_cube_of_another_size_and_takes_the_bowls_contents_only_once_it_is_done():
    keywords = LABELS | {"variation": {"object_size_error": 0.25}, "variation_at_bounds": True}
    with CellEnv("pick", "plain", image_size_px=16, **keywords) as env:
        seen, info = env.reset(seed=0)
        while np.hypot(*true_offsets_m(env.cell)[1]) > 0.02:
            seen, *_, info = env.step(env.expert_action())
        offsets_m = located(env, seen, info).offsets_m[0]
        np.testing.assert_allclose(offsets_m[1], true_offsets_m(env.cell)[1], atol=0.001)
        while not info["is_success"]:
            seen, *_, info = env.step(env.expert_action())
        assert info["in_view"][-1] == 0 and not info["wrist_in_view"][-5:].any()
        done = located(env, seen, info)
        np.testing.assert_allclose(done.offsets_m[0], true_offsets_m(env.cell), atol=0.012)
        # The fixed camera now sees a further cube on the table.
        next_m = env.cell.tool_position_m * (1, 1, 0) + (-0.1, 0.15, 0.04)
        info["keypoints"][-1], info["in_view"][-1] = env.robot.camera.pinhole.project(next_m), 1
        offsets_m = [
            located(env, seen, info, has_delivered=torch.tensor([[flag]])).offsets_m[0, 1]
            for flag in (0.0, 1.0)
        ]
    np.testing.assert_allclose(offsets_m, [(-0.1, 0.15), done.offsets_m[0, 1]], atol=0.02)
