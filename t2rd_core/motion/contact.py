"""What a motion does about contact: it notices, backs off, tries again, and at last gives up."""

from __future__ import annotations

from t2rd_core.motion.arm_motion import ArmMotion
from t2rd_core.motion.force import ForceGuard
from t2rd_core.motion.targets import Command
from t2rd_core.runtime.safety import Fault

# With a sensor that responds, the joints are only a backstop, since an arm with friction falls a
# few millimetres short in free motion too.
_BESIDE_A_SENSOR_M = 0.004
_NO_TRAVEL_M = 0.0002


class ContactGuard:
    def __init__(self, force: ForceGuard, max_retries: int, can_lift: bool) -> None:
        self._force, self._max_retries, self._can_lift = force, max_retries, can_lift
        self.begin()

    def begin(self) -> None:
        self.count, self.has_given_up = 0, False
        self._sign, self._travel_m = "", 0.0  # of the last contact, and the tool's until then
        self.resume()

    def resume(self) -> None:
        self.is_backing_off = self._is_free = False
        self._ending: Fault | None = None  # once the tool has backed off

    def history(self) -> str:
        times = "once" if self.count == 1 else f"{self.count} times"
        return f"the tool struck something {times} and backed off ({self._sign})"

    def step(
        self, motion: ArmMotion, now_s: float, dt_s: float, is_running: bool, has_slipped: bool
    ) -> Command | None:
        """A command that backs off, or None if the motion may go on. Raises `Fault` to end it."""
        excess_n = self._force.take_excess_n()
        if not self.is_backing_off:
            if motion.is_touring and motion.has_left_contact:  # so there was no obstacle
                self.count = 0
            if not (has_slipped or self._notice(motion, now_s, excess_n)):
                return None
            self.is_backing_off, self._is_free = True, False
            self._travel_m = motion.tracking.travel_m
            motion.begin_backing_off(lifts=is_running and self._can_lift)
        elif excess_n and self._is_free:
            self._give_up(Fault("blocked", f"while backing off, the tool met {excess_n:.0f} N"))
        self._is_free |= not self._force.is_loaded
        if has_slipped:
            self._ending = Fault(
                "slipped", "the wrist camera shows that the part has moved in the fingers"
            )
        if command := motion.back_off(dt_s):
            return command
        self.is_backing_off = False
        if motion.tracking.travel_m - self._travel_m < _NO_TRAVEL_M:
            self._ending = Fault(
                "lag",
                "the tool follows in neither direction; it is stuck, or the controller is inactive",
            )
        if ending := self._ending or self._force.find_start_fault(not is_running):
            self._give_up(ending)
        motion.tracking.carry_on()
        return None

    def _notice(self, motion: ArmMotion, now_s: float, excess_n: float | None) -> bool:
        force, tracking = self._force, motion.tracking
        if force.is_responding(now_s):
            is_held_back = tracking.is_held_back(_BESIDE_A_SENSOR_M)
        else:
            # The finer test needs a steady descent, and a tour has none.
            is_uneven = not motion.is_touring and tracking.sinks_unevenly()
            is_held_back = tracking.is_held_back() or is_uneven
        if excess_n:
            self._sign = f"it met {excess_n:.0f} N"
        elif is_held_back:
            self._sign = "it stopped following its commands"
            if force.is_frozen(now_s):
                self._sign += ", while the force reading did not change"
                if force.is_required:
                    self._ending = Fault("stale_wrench", f"the force sensor is stuck: {self._sign}")
        else:
            return False
        self.count += 1
        if self.count > self._max_retries and self._ending is None:
            self._ending = Fault("blocked", self.history())
        return True

    def _give_up(self, fault: Fault) -> None:
        self.has_given_up = True
        raise fault
