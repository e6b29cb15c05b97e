"""What the commands that read a recording share."""

from __future__ import annotations

from pathlib import Path

from t2rd.workflows.options import CommandOptions, option
from t2rd_core.errors import InputError
from t2rd_core.files import refuse_lfs_pointer
from t2rd_core.runtime.policy import Policy


class RecordingOptions(CommandOptions):
    topic: str | None = option(
        "The camera to read, if there are several: a bag's image topic, a LeRobot data set's "
        "camera such as front, or a subfolder."
    )
    joint_unit: str | None = option(
        "The unit of a LeRobot data set's joints, if its values do not show it. For joints that "
        "are normalised to ±100, give the arm's calibration file.",
        None,
        "radians|degrees|FILE.json",
    )


def urdf_for(recording: Path, given: Path | None, policy: Policy) -> str | bytes | None:
    """A bag carries its arm's description. A data set has none, and so gets the trained arm's."""
    from t2rd_core.recordings.lerobot import find_dataset  # pyarrow would slow --help

    if given:
        refuse_lfs_pointer(given)
        return given.read_bytes()
    if not find_dataset(recording):
        return None
    try:
        from t2rd_sim.factory import rebuild_cell

        return rebuild_cell(policy.info, folder=policy.path.parent).arm.urdf()
    except (ImportError, InputError) as error:
        raise InputError(
            "a data set does not describe its arm, and the trained arm cannot be built here; "
            "give --urdf FILE"
        ) from error
