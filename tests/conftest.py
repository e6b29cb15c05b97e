"""What keeps the suite short."""

import multiprocessing
import os

import pytest

os.environ["T2RD_RECORDINGS"] = "none"  # the many runs that fail on purpose are not saved

# What a simulator process imports before it can work. None of it opens a GL display.
SIMULATOR_MODULES = [
    "t2rd_sim.factory",
    "t2rd_sim.env",
    "t2rd_sim.as_node",
    "t2rd_sim.shapes.mating",
    "t2rd_core.evaluation",
    "t2rd_core.learning.data.workers",
]
FOLDERS_THAT_TRAIN = ("training", "cli", "studies", "released", "docs", "learning", "benchmarks")


def pytest_collection_modifyitems(items):
    """The long tests go first, so that no core waits for one of them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in FOLDERS_THAT_TRAIN)


@pytest.fixture(scope="session", autouse=True)
def simulators_start_with_their_imports_done():
    """They are forked from a clean server, and get their work by pickle as spawned ones do.

    They keep the environment variables of the server's start. A test that needs others, or real
    spawning, runs its command as a process, with `runs.t2rd`.
    """
    get_context = multiprocessing.get_context

    def forking(method=None):
        return get_context("forkserver" if method == "spawn" else method)

    multiprocessing.set_forkserver_preload(SIMULATOR_MODULES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multiprocessing, "get_context", forking)
        yield
