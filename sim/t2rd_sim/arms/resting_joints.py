"""Where the joints that are not the arm's stand: as the scene says, or closed on what is held."""

from __future__ import annotations

import numpy as np

from t2rd_core.errors import InputError
from t2rd_sim.arms.arm import ArmOptions, check_gripper_joints
from t2rd_sim.arms.gripper import MOST_MOTORS, Gripper, Positions

_PAD_LENGTH_M = 0.02
_STEPS = 17
_TIGHT_FIT_M = 0.0005


def gripper_positions(
    gripper: Gripper, last_link: str, options: ArmOptions
) -> tuple[Positions, list[str]]:
    """Also gives notices."""
    description, notices = gripper.description, []
    on_arm, links = description.way_to(last_link), description.links
    others = {j.name: j for name in links if (j := links[name].joint) and name not in on_arm}
    if given := dict(options.gripper_joints):
        ranges = {name: (j.lower, j.upper) for name, j in others.items() if j.kind != "mimic"}
        check_gripper_joints(given, ranges)
    elif not (gripper.motors and gripper.has_fingers):
        return {}, []
    elif len(gripper.motors) > MOST_MOTORS:
        names = ", ".join(motor.name for motor in gripper.motors)
        return {}, [f"{names} stay at zero; a scene's gripper_joints sets them."]
    else:
        given = gripper.motors_at(_share_around(gripper, options.finger_gap_m))
        words = ", ".join(f"{name}: {position:.3g}" for name, position in given.items())
        closed = f"The gripper is drawn closed, as by gripper_joints: {{{words}}}."
        notices = gripper.notices + [closed] * any(given.values())
    return {name: at for name, at in description.follow(given).items() if name in others}, notices


def _share_around(gripper: Gripper, width_m: float) -> float:
    """Of the way from closed to open, at which it holds something this wide on the tool's axis."""
    if not width_m:
        return 0.0
    if gripper.stroke and (widest_m := gripper.stroke.gaps_m[-1]) < width_m - _TIGHT_FIT_M:
        raise InputError(
            f"the {gripper.description.name}'s gripper opens to {1000 * widest_m:.0f} mm, and "
            f"cannot hold a part that is {1000 * width_m:.0f} mm wide; use a narrower part, or "
            "correct the gripper's limits. If the fingers do not hold it, set gripper_joints"
        )

    def opening_m(share: float) -> float:
        x, y, z = gripper.surface_m(gripper.motors_at(share)).T
        return 2 * np.hypot(x, y)[z > z.max() - _PAD_LENGTH_M].min()

    shares = np.linspace(0, 1, _STEPS)
    return float(np.interp(width_m, np.maximum.accumulate([*map(opening_m, shares)]), shares))
