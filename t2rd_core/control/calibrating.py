"""One calibration as it happens: the tour, the samples that it yields, and the solver's thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from t2rd_core.calibration.result import Calibration
from t2rd_core.calibration.samples import Samples
from t2rd_core.calibration.solver import Solver
from t2rd_core.motion.arm_motion import ArmMotion
from t2rd_core.motion.targets import Command
from t2rd_core.motion.tour import TOUR_SPEED_M_S, Tour
from t2rd_core.runtime.safety import Fault

CAUSE = "not_calibrated"
_MAX_TOUR_S = 120.0  # at its full speed
_MOST_INTERRUPTIONS = 20


class Calibrating:
    """The motion ends whenever the solver has work, so that this cannot hold up a command."""

    def __init__(self, solver: Solver, knows_table: bool) -> None:
        self._solver, self._knows_table = solver, knows_table
        self.samples = Samples()
        self.result: Calibration | None = None
        self.has_returned = False
        self._tour: Tour | None = None
        self._script = self._stages()
        self._job: Future[Any] | None = None
        self._toured_s, self._interruptions = 0.0, 0

    @property
    def is_solving(self) -> bool:
        return self._job is not None and not self._job.done()

    def step(self, motion: ArmMotion, speed_m_s: float, dt_s: float) -> Command | None:
        """The next command, or None if the arm is to stop for the solver. Raises `Fault`."""
        speed_m_s = min(speed_m_s, TOUR_SPEED_M_S)
        self._toured_s += dt_s * speed_m_s / TOUR_SPEED_M_S
        if self._toured_s > _MAX_TOUR_S:
            raise Fault(CAUSE, "the arm does not get to the end of the calibration motion")
        if self._tour is None:
            self._tour = motion.begin_tour(self._knows_table)
        try:
            command, is_idle = motion.take_tour(self._tour, speed_m_s, dt_s)
        except Fault as fault:
            # A start may lie closer to a joint's limit than the tool may come. All is measured.
            if not (fault.cause == "joint_limit" and self._tour.is_returning):
                raise
            command, is_idle = None, True
        return None if is_idle and not next(self._script) else command

    def may_resume(self, fault: Fault) -> bool:
        """For a controller that carries on once a fault has passed."""
        self._interruptions += 1
        has_begun = self._tour is not None
        return has_begun and fault.cause != CAUSE and self._interruptions <= _MOST_INTERRUPTIONS

    def conclude(self) -> Fault | None:
        """Sets `result`, or says why not. Call it once the tool has returned and all is solved."""
        assert self._job is not None
        if error := self._job.exception():
            return Fault(CAUSE, " ".join(str(error).split()) or repr(error))
        self.result = self._job.result()
        return None

    def await_solver(self, patience_s: float) -> None:
        if job := self._job:
            wait([job], patience_s)

    def _stages(self) -> Iterator[bool]:
        """Runs on whenever the tour has nothing left to do, and says whether it has more."""
        assert self._tour is not None
        survey = self._solve(self._solver.survey)
        yield False
        if not survey.exception() and (goal_m := survey.result()) is not None:
            self._tour.close_up(goal_m)
            yield True
        self._tour.go_back()  # also after a failure, or each new try would start higher
        yield True
        self.has_returned = True
        if not survey.exception():
            self._solve(self._solver.finish)
        yield False

    def _solve(self, work: Callable[[Samples], Any]) -> Future[Any]:
        executor = ThreadPoolExecutor(1, "calibration")
        self._job = executor.submit(work, self.samples.snapshot())
        executor.shutdown(wait=False)
        return self._job
