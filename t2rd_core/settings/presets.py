"""The defaults of a run: its learner's, then its task's, then its method's."""

from __future__ import annotations

from t2rd_core.settings.catalogue import DAGGER, IMITATED_TASKS
from t2rd_core.settings.groups import Choices, Group, Values
from t2rd_core.settings.method_registry import find_settings
from t2rd_core.settings.pixel_sac import PixelSettings
from t2rd_core.settings.privileged_sac import PrivilegedSettings
from t2rd_core.settings.schema import RunSettings
from t2rd_core.settings.tasks import task_settings


def preset_values(run: RunSettings, look: str | None, scene: Values | None) -> Values:
    """`run` holds the user's choices, `look` and `scene` those that they made, if any."""
    has_fast_cell, given = run.preset != "paper" and run.in_cell, run.model_fields_set
    imitates = has_fast_cell and run.task in IMITATED_TASKS and run.protocol == "deployment"
    name = DAGGER if imitates and "method" not in given else run.method
    method = find_settings(name)
    usual = "deployment" if has_fast_cell and method.deploys else "papers"
    protocol = run.protocol if "protocol" in given else usual
    choices = Choices(run.task, run.preset, protocol, look, scene or {})
    has_labels = has_fast_cell and protocol == "deployment"
    learner: type[Group] = PrivilegedSettings if has_labels else PixelSettings
    values = learner.defaults(choices) | task_settings(run.task).defaults(choices)
    return values | method.defaults(choices) | {"protocol": protocol, "method": name}
