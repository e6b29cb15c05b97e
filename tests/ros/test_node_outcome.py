import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rig import PATIENCE_S, FakeArm, FakeCamera, asking, wait_for
from std_srvs.srv import Trigger

from t2rd_ros import messages


def test_run_answers_with_the_outcome_which_is_also_latched(rig):
    FakeArm(rig)
    camera = FakeCamera(rig, asking())
    node = rig.start_policy(arm="sim", output="trajectory", sees=True, speed_scale=0.1)

    def run_until(name):
        """A stall of a busy computer ends a run in another way."""

        def ends_so():
            answer = rig.call(Trigger, "run", patience_s=PATIENCE_S)
            assert answer.success == answer.message.startswith("arrived")
            return answer.message.startswith(name)

        wait_for(ends_so, name)

    run_until("arrived: came to rest")
    wait_for(lambda: rig.state == "finished: the policy has come to rest; disabled")
    outcomes = rig.listen(DiagnosticStatus, "t2rd_policy/outcome", messages.LATCHED)
    (outcome,) = wait_for(lambda: outcomes, "the latched outcome")
    figures = {item.key: float(item.value) for item in outcome.values}
    assert (outcome.name, outcome.level) == ("arrived", DiagnosticStatus.OK)
    assert figures["goal_distance_m"] == pytest.approx(0, abs=0.002) and figures["duration_s"] >= 1

    camera.source = asking(z=1)  # on which this policy does not see the goal
    run_until("goal_lost")
    wait_for(lambda: outcomes[-1].name == "goal_lost")

    camera.source = asking(x=0.1)
    with ThreadPoolExecutor(1) as pool:
        answer = None
        while not rig.state.startswith("running"):
            if answer is None or answer.done():
                answer = pool.submit(rig.call, Trigger, "run", patience_s=PATIENCE_S)
            wait_for(lambda: answer.done() or rig.state.startswith("running"))  # noqa: B023
        node.process.send_signal(signal.SIGINT)
        assert not answer.result().success
    assert node.exit_status() == 0
