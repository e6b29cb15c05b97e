"""What the page says of the stage, in plain words."""

from __future__ import annotations

from typing import Literal, NamedTuple

from t2rd.demo.stage import Stage
from t2rd_core.control.supervisor import Mode
from t2rd_core.runtime.outcome import Outcome

_HEADLINES = {
    "arrived": "Done",
    "calibrated": "Calibrated",
    "disabled": "Stopped",
    "refused": "The arm will not do that",
    "blocked": "Something is in the way",
    "slipped": "The part has slipped",
    "dropped": "The object is not where it should be",
    "object_lost": "The policy does not see the object",
    "goal_lost": "The policy does not see the goal",
    "tool_lost": "The policy does not see the hand",
    "camera_moved": "The camera has moved",
    "not_calibrated": "The calibration has failed",
    "stalled": "The arm got no further",
    "timed_out": "That took too long",
}
_TASKS = {
    "reach": "The arm will move its hand over the red disc.",
    "peg": "The arm will put the peg into the box.",
    "insert": "The arm will turn the part to match its hole, and insert it.",
    "pick": "The arm will put the cube into the bowl.",
}


class Caption(NamedTuple):
    tone: Literal["ready", "busy", "good", "bad"]
    headline: str
    detail: str
    outcome: str = ""  # its name, as a program would get it
    advice: str = ""


def caption_of(stage: Stage) -> Caption:
    if stage.motion:
        return _while_moving(stage)
    if stage.outcome:
        return _ending(stage, stage.outcome)
    advice = _camera_advice(stage)
    if not stage.policy.is_pointed:
        return Caption("ready", "Press Run", _TASKS.get(stage.robot.task, ""), advice=advice)
    if stage.points or stage.controller.holds:
        detail = "Choose the bowl, or a free place inside the dashed line."
        return Caption("ready", "Now click where it should go", detail, advice=advice)
    detail = "The policy is told only which pixel you click."
    return Caption("ready", "Click an object", detail, advice=advice)


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _while_moving(stage: Stage) -> Caption:
    supervisor = stage.controller.supervisor
    headline = "Calibrating" if stage.motion == "calibration" else "Running"
    if supervisor.mode is Mode.WAITING:
        joint = " " if supervisor.reason.startswith(("for ", "to ")) else ": "
        return Caption("busy", headline, f"Waiting{joint}{supervisor.reason}.")
    if stage.motion == "calibration":
        detail = "The cameras are measured from the moving hand. This takes about 40 seconds."
        return Caption("busy", headline, detail)
    detail = (
        "The hand holds the object." if stage.controller.holds else "The arm follows the policy."
    )
    return Caption("busy", headline, detail, advice="You can change the scenery while it moves.")


def _ending(stage: Stage, outcome: Outcome) -> Caption:
    advice = "Press New scene to go again."
    if stage.policy.is_pointed:
        advice = (
            "Click where it should go."
            if stage.controller.holds
            else "Click an object to go again."
        )
    elif outcome.name in ("calibrated", "disabled"):
        advice = "Press Run to go on."
    advice = _camera_advice(stage) or advice
    headline = _HEADLINES.get(outcome.name, "A safety check has stopped the arm")
    if outcome.name == "calibrated":
        return Caption("good", headline, sentence(outcome.reason), advice=advice)
    if outcome.name == "disabled":
        return Caption("ready", headline, sentence(outcome.reason), outcome.name, advice)
    tone: Literal["good", "bad"] = "good" if outcome.arrived else "bad"
    return Caption(tone, headline, sentence(outcome.reason), outcome.name, advice)


def _camera_advice(stage: Stage) -> str:
    has_moved = stage.camera_deg != stage.calibrated_deg
    return "The controller has not measured the camera's new place. Press Calibrate." * has_moved
