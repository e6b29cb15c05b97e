from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from t2rd_core.runtime.policy import Policy
from t2rd_core.settings.randomisation import Variation
from t2rd_sim.cell.cell import Cell
from t2rd_sim.datasets.free_poses import photograph
from t2rd_sim.factory import rebuild_cell
from t2rd_sim.randomisation.looks import Look
from t2rd_sim.rendering.camera import Camera
from t2rd_sim.twin import CellTwin


@pytest.fixture(scope="session")
def reach():
    return Policy("reach", "cpu")


@pytest.fixture(scope="session")
def twin(reach):
    with closing(CellTwin(rebuild_cell(reach.info), Variation(), reach.image_size_px, 0)) as twin:
        yield twin


@pytest.fixture(scope="session")
def lab():
    """Twenty images of a black hand and a disc, from 36 cm beside the trained camera."""
    cell = Cell("reach", scene={"camera_position_m": (1.0, -0.35, 0.6), "camera_fov_deg": 42})
    for geom in range(cell.model.ngeom):
        if cell.model.geom(geom).name.startswith("hand"):
            cell.model.mat_rgba[cell.model.geom_matid[geom], :3] = 0.05
    rng, frames = np.random.default_rng(0), []
    with closing(Camera(cell)) as camera:
        for index in range(20):
            cell.reset(rng.uniform((0.3, -0.22, 0.03), (0.6, 0.22, 0.15)), (0.65, 0.0))
            image = photograph(camera, Look("plain").sample(rng), 160, rng)
            frames.append((2.0 * index, cell.joint_positions_rad, image))
    return SimpleNamespace(frames=frames, view=cell.robot.camera.pinhole, robot=cell.robot)
