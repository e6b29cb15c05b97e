"""Start the policy node with its camera and arm. `t2rd_ros.launch_plan` makes every decision.

`ros2` runs this file in the system's Python, which need not have T2RD's dependencies. So the plan
is made by a process of T2RD's own Python.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node


def _ask_planner(question: dict[str, str] | None) -> Any:
    planner = Path(get_package_prefix("t2rd_ros"), "bin", "t2rd-launch-plan")
    done = subprocess.run([planner], input=json.dumps(question), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return json.loads(done.stdout)


def _nodes(context: LaunchContext) -> list[Node]:
    given = {k: v for k, v in context.launch_configurations.items() if isinstance(v, str)}
    return [
        Node(
            package="t2rd_ros",
            executable=plan["executable"],
            arguments=plan["arguments"],
            output="screen",
            on_exit=Shutdown() if plan["ends_launch"] else None,
        )
        for plan in _ask_planner(given)
    ]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in _ask_planner(None).items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_nodes)])
