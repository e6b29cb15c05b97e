"""Real nodes on real topics in this process, by a clock that waits for them.

A long run then passes however busy the computer is, and takes only the time of its work.
"""

import json
from types import SimpleNamespace

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time

from t2rd_ros import policy_node, process, reporter, run_action, sim_node, worker
from t2rd_ros.links import arm, cameras, controller_probe, gripper, points

_READ_THE_TIME = (arm, cameras, controller_probe, gripper, points)
_READ_THE_TIME += (policy_node, reporter, run_action, sim_node)
_STEP_S = 0.02


class Lockstep:
    def __init__(self, monkeypatch, sim, policy):
        """`sim` and `policy` are the parameters of the two nodes."""
        self.now_s, self._timers = 1000.0, []
        for module in _READ_THE_TIME:
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now_s))
        clock = SimpleNamespace(now=lambda: Time(seconds=self.now_s))
        for name in ("header", "clock_s"):
            method, node = getattr(process.T2rdNode, name), SimpleNamespace(get_clock=lambda: clock)
            monkeypatch.setattr(process.T2rdNode, name, method.__get__(node))
        monkeypatch.setattr(process.T2rdNode, "every", self.every)
        submit = worker.NewestOnlyWorker.submit
        monkeypatch.setattr(
            worker.NewestOnlyWorker, "submit", lambda own, item, patience_s: submit(own, item, 60)
        )
        words = ["--ros-args"]
        for node, parameters in {"t2rd_sim": sim, "t2rd_policy": policy}.items():
            for name, value in parameters.items():
                words += ["-p", f"{node}:{name}:={json.dumps(value)}"]
        rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
        self._executor = SingleThreadedExecutor()
        self.sim, self.policy = self.add(sim_node.SimNode()), self.add(policy_node.PolicyNode())

    def add(self, node):
        self._executor.add_node(node)
        return node

    def every(self, period_s, callback):
        self._timers.append(SimpleNamespace(period_s=period_s, due_s=self.now_s, call=callback))

    def run_until(self, condition, most_s=90.0):
        give_up_s = self.now_s + most_s
        while not (result := condition()):
            assert self.now_s < give_up_s, "the simulated time is up"
            self.now_s += _STEP_S
            for timer in self._timers:
                if timer.due_s <= self.now_s + 1e-6:
                    timer.due_s += timer.period_s
                    timer.call()
            self._deliver()
        return result

    def close(self):
        self.sim.wind_down()
        self.policy._camera.close()
        for node in self._executor.get_nodes():
            for waitable in list(node.waitables):  # an action's topics would outlive its node
                if isinstance(waitable, rclpy.action.ActionClient | rclpy.action.ActionServer):
                    waitable.destroy()
            node.destroy_node()
        rclpy.shutdown()

    def _deliver(self):
        """Within one process, DDS hands a message over as it is published."""
        for _ in range(8):
            self._executor.spin_once(timeout_sec=0)
