"""The simulated arm's controllers, which need no ROS and live in `t2rd_sim.controllers`."""

from t2rd_sim.controllers import (
    SERVO_TIMEOUT_S,
    CartesianController,
    Rejected,
    Servo,
    TrajectoryController,
)

__all__ = ["SERVO_TIMEOUT_S", "CartesianController", "Rejected", "Servo", "TrajectoryController"]
