import json
import re
import secrets
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest
import yaml
from runs import T2RD, metrics, t2rd_here, wait_for

from t2rd_cli.main import main
from t2rd_core.settings.resolve import resolve
from t2rd_core.studies.sweep_file import plan, shipped_sweeps, warnings_about

TINY = {
    "protocol": "papers", "device": "cpu", "steps": 120, "envs": 2, "warmup_steps": 60,
    "image_size_px": 16, "encoder_channels": 8, "batch_size": 8, "auxiliary_batch_size": 4,
    "updates_per_step": 0.1, "test_episodes": 1, "test_looks": "plain,test1",
}  # fmt: skip
CLEAN = "tasks: [reach, peg]\nseeds: [0]\nmethods: [sac, bit]\ngrid: {learning_rate: [0.001]}\n"


def write(path, **content):
    path.write_text(yaml.safe_dump(content))
    return path


def states(done):
    return {run["name"]: run["state"] for run in json.loads(done.stdout)["runs"]}


def test_a_sweep_is_the_product_of_its_lists_and_overrides_win(tmp_path):
    path = write(
        tmp_path / "a.yaml", tasks=["reach", "cartpole-swingup"], seeds=[3, 4], methods=["svea"],
        variants={"../Mine: 1": {"ema_rate": 1, "steps": 7}}, grid={"batch_size": [8, 16]},
        settings={"steps": 5, "discount": 0.5},
    )  # fmt: skip
    runs = {run.name: run.settings for run in plan(path, {"discount": "0.25"})}
    assert len(runs) == 16
    mine = runs["cartpole-swingup/mine-1-batch_size=16/seed-4"]
    assert (mine.method, mine.steps, mine.discount, mine.action_repeat) == ("t2rd", 7, 0.25, 8)
    assert runs["reach/svea-batch_size=8/seed-3"].steps == 5


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("[reach, peg]", "reach, peg").replace("[0]", "0").encode(),
        CLEAN.replace("learning_rate", "learning-rate").replace("\n", "\r\n").encode("utf-8-sig"),
        f"{CLEAN}variants:\nsettings:\n".encode("utf-16"),
    ],
)
def test_a_sweep_file_as_people_type_it_means_the_same(tmp_path, content):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "typed.yaml").write_bytes(content)
    assert plan(tmp_path / "typed.yaml", {}) == plan(tmp_path / "clean.yaml", {})


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("method: [sac]", [], "did you mean methods"),
        ("methods: [sac, sak]", [], "unknown method 'sak'"),
        ("variants: {a: {stepps: 1}}", [], "a: unknown key 'stepps'"),
        ("seeds: [1, 1]", [], "share the folder"),
        ("settings: {seed: 1}", [], "from `seeds`"),
        ("tasks: [cartpole-swingup]", ["--set", "paired=true"], "paired is only for the arm"),
        ("tasks: [cartpole-swingup]", ["--set", "look=video_hard"], "trains in one of"),
        ("tasks: [cartpole-swingup]", ["--set", "videos=nowhere"], "does not exist"),
        ("grid: {steps: [100, 1000]}", [], "t2rd steps=100: warmup_steps is 250"),
        (f"grid: {dict.fromkeys('abcdef', [*range(10)])}", [], "1,000,000 runs"),
        ("methods: [sac]", ["--only", "bit"], "has no 'bit'"),
    ],
)
def test_a_wrong_sweep_is_named_before_anything_runs(tmp_path, capsys, content, flags, message):
    (tmp_path / "a.yaml").write_text(content)
    assert main(["sweep", str(tmp_path / "a.yaml"), "--out", str(tmp_path / "out"), *flags]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_rows_that_differ_in_protocol_and_idle_settings_are_named_beforehand(tmp_path, capsys):
    path = write(tmp_path / "a.yaml", methods=["t2rd", "drq"], settings={"dynamics_weight": 1})
    assert main(["sweep", str(path), "--dry-run"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search("differ in protocol.*t2rd under deployment.*drq under papers", line)
    assert main(["sweep", str(path), "--dry-run", "--set", "protocol=papers", "tlda_grid=3"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "tlda_grid has no effect" in line


def test_every_table_of_the_papers_has_a_sweep_at_their_scale():
    tables = [*(f"t2rd-table-{n}" for n in range(1, 9)), "bit-table-1", "bit-table-2"]
    assert set(tables) <= set(shipped_sweeps())
    for name, path in shipped_sweeps().items():
        runs = plan(path, {"seeds": 0})
        presets = {(run.settings.preset, run.settings.steps) for run in runs}
        assert not warnings_about(runs), name
        assert (presets == {("paper", 500_000)}) == name.startswith(("t2rd-", "bit-"))


def test_the_paper_preset_follows_each_task_and_method():
    def values(*names, **given):
        return tuple(getattr(resolve({"preset": "paper"} | given), name) for name in names)

    assert values("action_repeat", "frames", "trp_horizon", task="cartpole_swingup") == (8, 3, 25)
    assert values("image_size_px", "window_px", "shift_px", method="sac") == (84, 84, 0)
    assert values("image_size_px", "window_px", "shift_px", method="soda") == (100, 84, 0)
    spd = {"task": "hopper-hop", "look": "simple_distractor_color", "method": "bit"}
    assert values("action_repeat", "strong_augmentation", "test_looks", **spd) == (
        2, "spd", ("simple_distractor_color", "natural_video_color"),
    )  # fmt: skip


def test_a_sweep_survives_a_failure_and_a_stop_and_skips_what_is_done(tmp_path):
    variants = {"a broken one": {"method": "drq", "shift_px": 0}, "good": {"steps": 600}}
    path = write(
        tmp_path / "a.yaml", variants=variants, settings=TINY | {"checkpoint_every_s": 0.2}
    )
    command, good = ["sweep", path, "--out", tmp_path, "--json"], tmp_path / "reach/good/seed-0"
    process = subprocess.Popen([*T2RD, *map(str, command)], stderr=subprocess.PIPE, text=True)
    wait_for((good / "checkpoint.pt").exists)
    process.send_signal(signal.SIGTERM)
    assert "carries on" in process.communicate(timeout=120)[1] and process.returncode == 130
    assert 0 < (stopped_at := metrics(good)[-1]["step"]) < 600

    done = t2rd_here(*command, status=1)
    assert states(done) == {"reach/a-broken-one/seed-0": "failed", "reach/good/seed-0": "finished"}
    assert "set shift_px" in done.stderr
    assert f"from step {stopped_at} " in good.with_suffix(".log").read_text()
    assert states(t2rd_here(*command, "--only", "good")) == {"reach/good/seed-0": "skipped"}
    other = t2rd_here(*command, "--only", "good", "--set", "discount=0.5", status=1)
    assert "discount was" in other.stderr


@pytest.fixture
def ray_cluster(tmp_path_factory, monkeypatch):
    """Two real nodes with one core each, kept on loopback and off the internet."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # Without this file the head asks cloud providers' metadata services where it is running.
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    from ray.cluster_utils import Cluster  # reads the variables as it loads

    cluster = Cluster()
    try:
        nodes = [cluster.add_node(num_cpus=1, include_dashboard=False) for _ in range(2)]
        assert cluster.address.startswith("127.0.0.1:")
        yield cluster.address, [node.all_processes["raylet"][0].process for node in nodes]
    finally:
        cluster.shutdown()


def test_a_sweep_spreads_over_two_ray_nodes(tmp_path, ray_cluster):
    address, nodes = ray_cluster
    path = write(tmp_path / "a.yaml", methods=["sac", "bit"], settings=TINY)
    command = [*T2RD, "sweep", str(path), "--out", str(tmp_path), "--ray", address, "--json"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def trains(node):
        with suppress(psutil.Error):
            return any("train" in p.cmdline() for p in psutil.Process(node.pid).children(True))

    wait_for(lambda: all(map(trains, nodes)))
    runs = json.loads(process.communicate(timeout=300)[0])["runs"]
    assert [run["state"] for run in runs] == ["finished"] * 2 and process.returncode == 0
    assert (tmp_path / "reach/bit/seed-0/policy.onnx").exists()
