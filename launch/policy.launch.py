"""Start the policy node with its camera and arm. `t2rd_ros.launch_plan` makes every decision."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from t2rd_ros.launch_plan import ARGUMENTS, plan_launch


def _nodes(context: LaunchContext) -> list[Node]:
    return [
        Node(
            package="t2rd_ros",
            executable=plan.executable,
            arguments=plan.ros_arguments(),
            output="screen",
            on_exit=Shutdown() if plan.ends_launch else None,
        )
        for plan in plan_launch(context.launch_configurations)
    ]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_nodes)])
