"""Start the policy node with its camera and arm. `t2rd_ros.launch_plan` makes every decision."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from t2rd_ros.launch_plan import ARGUMENTS, plan_launch


def _nodes(context: LaunchContext) -> list[Node]:
    arguments = {name: context.launch_configurations[name] for name in ARGUMENTS}
    return [
        Node(
            package="t2rd_ros",
            executable=plan.executable,
            arguments=plan.ros_arguments(),
            output="screen",
            on_exit=Shutdown(),
        )
        for plan in plan_launch(arguments)
    ]


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_nodes)])
