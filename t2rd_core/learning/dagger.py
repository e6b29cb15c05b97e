"""DAgger (Ross et al., 2011): the actor drives, and learns what the task's expert would have done.

It has no critic and no reward. The two detectors learn from the simulator's keypoints, and the
actor from what they saw while it acted, so it also learns how far to trust them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import Optimizer

from t2rd_core.learning import hardware
from t2rd_core.learning.base_learner import Learner, Metrics
from t2rd_core.learning.data.augment import cut_windows
from t2rd_core.learning.data.replay_buffer import ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.keypoint_trainer import KeypointTrainer, warm_start
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.optimisers import adam, descend, rate_share, scale_rates
from t2rd_core.learning.pose_policy import PosePolicy, action_of, answer_for
from t2rd_core.learning.vision.keypoint_encoder import Labelled
from t2rd_core.runtime.spec import GRIPPER_OPENING, IMAGE, TOOL_POSITION, TOOL_YAW, WRIST_IMAGE
from t2rd_core.settings.schema import Settings

_INPUTS = (IMAGE, WRIST_IMAGE, TOOL_POSITION, TOOL_YAW, GRIPPER_OPENING)
_MOST_DEMONSTRATIONS = 100_000
_ACTOR_STEPS = 20  # in each update; they need no images, and so are cheap
_NOISE = 0.12  # on the actor's own scale, while it acts
_FIXED_CAMERA_SHARE = 0.6  # of the wrist's batch; it needs centimetres, and the wrist millimetres


class Dagger(Learner):
    policy: PosePolicy
    # What the actor saw and what it should have said. These are tiny, so they outlast the images.
    demonstrations: Tensor

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__(settings, sizes, device)
        self.policy = policy = self.make_policy(settings, sizes)
        blank = torch.zeros(_MOST_DEMONSTRATIONS, policy.locator.size + sizes.action)
        self.register_buffer("demonstrations", blank)
        self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._count, self._done = 0, 0.0
        self._encoders = {"": policy.encoder, "wrist_": policy.wrist_encoder}
        for encoder in self._encoders.values():
            encoder.in_bfloat16 = hardware.uses_bfloat16(settings, device)
        rates = (settings.keypoints.muon_learning_rate, settings.keypoints.keypoint_learning_rate)
        self._for_keypoints: list[Optimizer] = []
        if not settings.keypoints.freeze_encoder:
            self._for_keypoints = KeypointTrainer([*self._encoders.values()], *rates).optimisers
        self._for_actor = adam([policy.actor], settings.updates.learning_rate)
        self.optimisers = [*self._for_keypoints, self._for_actor]

    @staticmethod
    def labels(settings: Settings) -> list[str]:
        return ["keypoints", "in_view", "pose", "expert_action", "wrist"]

    @staticmethod
    def make_policy(settings: Settings, sizes: Sizes) -> PosePolicy:
        return PosePolicy(settings, sizes.robot_spec)

    @property
    def replay_columns(self) -> set[str]:
        sources = [stream + camera for stream in ("", "pose_") for camera in self._encoders]
        return {name for source in sources for name in _columns_of(source)}

    def begin(self, first: Step) -> None:
        for camera, encoder in self._encoders.items() if self.settings.starts_pretrained else ():
            images, *labels = (self._tensor(first[n]) for n in _columns_of(f"pose_{camera}"))
            examples = Labelled(images.float().permute(0, 3, 1, 2), *labels)
            warm_start(encoder, self.settings, examples, self.sizes.robot_spec, camera + IMAGE)

    @torch.no_grad()
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """At first the expert drives in every environment, and in ever fewer as the run goes on."""
        mu, yaw_rad, wanted = self._record(step, "")
        self._record(step, "pose_")  # an episode's steps are much alike, and poses are not
        answer = self.policy.actor(mu)
        scripted = round(len(mu) * max(0.0, 1 - self._done / self.settings.dagger.scripted_share))
        answer[:scripted] = wanted[:scripted]
        action = action_of(answer + _NOISE * torch.randn_like(answer), yaw_rad)
        return action.cpu().numpy(), mu.cpu().numpy()

    def schedule(self, steps: int) -> None:
        self._done = steps / self.settings.run.steps
        final_share = self.settings.updates.final_learning_rate_share
        scale_rates(self.optimisers, rate_share(self._done, 0.25, final_share))

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        losses = {}
        if self._for_keypoints:
            for camera in self._encoders:
                losses[f"loss/{camera}keypoint"] = self._keypoint_loss(camera, replay, rng)
            descend(self._for_keypoints, torch.stack(list(losses.values())).sum())
        for _ in range(_ACTOR_STEPS):
            losses["loss/imitation"] = self._imitation_loss()
            descend([self._for_actor], losses["loss/imitation"])
        return {name: loss.detach() for name, loss in losses.items()}

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"count": self._count, "done": self._done}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self._count, self._done = snapshot["count"], snapshot["done"]

    def _record(self, step: Step, source: str) -> tuple[Tensor, Tensor, Tensor]:
        """Keep a step's demonstrations. Gives mu, the yaw, and what the actor should say."""
        inputs = {n: self._tensor(step[source + n]) for n in _INPUTS if source + n in step}
        mu, yaw_rad = self.policy.eval().see(**inputs)[0].mu, inputs[TOOL_YAW]
        self.policy.train()
        actions = step[f"{source}expert_action"]
        wanted = answer_for(self._tensor(actions), yaw_rad)
        usable = np.flatnonzero(np.isfinite(actions).all(1))
        rows = self._tensor((self._count + np.arange(len(usable))) % _MOST_DEMONSTRATIONS)
        self.demonstrations[rows] = torch.cat([mu, wanted], dim=1)[self._tensor(usable)]
        self._count += len(usable)
        return mu, yaw_rad, wanted

    def _imitation_loss(self) -> Tensor:
        """On the newest demonstrations, since the older ones came through worse detectors."""
        updates = self.settings.updates
        newest = min(_MOST_DEMONSTRATIONS, round(self._count * updates.replay_newest_share))
        back = torch.randint(max(newest, 1), (updates.batch_size,), device=self.device)
        rows = self.demonstrations[(self._count - 1 - back) % _MOST_DEMONSTRATIONS]
        mu, wanted = rows.split([self.policy.locator.size, self.sizes.action], dim=1)
        # Nearly the median, which picks one side where the mean would hover between two.
        return F.smooth_l1_loss(self.policy.actor(mu), wanted, beta=0.1)

    def _keypoint_loss(self, camera: str, replay: ReplayBuffer, rng: np.random.Generator) -> Tensor:
        settings, share = self.settings, 1.0 if camera else _FIXED_CAMERA_SHARE
        sizes = (settings.updates.auxiliary_batch_size, settings.keypoints.pose_batch_size)
        images, truth, in_view = Labelled.joined(
            Labelled(*map(replay.sample(round(share * size), rng).now, _columns_of(source)))
            for source, size in zip((camera, f"pose_{camera}"), sizes, strict=True)
        )
        shift_px, side_px = settings.network.shift_px, settings.episodes.image_size_px
        corners_xy = torch.randint(-shift_px, shift_px + 1, (len(images), 2), device=self.device)
        windows = cut_windows(images, corners_xy, side_px)
        truth = truth - 2 * corners_xy[:, None] / side_px
        return self._encoders[camera].loss(Labelled(windows, truth, in_view))


def _columns_of(source: str) -> list[str]:
    return [source + name for name in ("image", "keypoints", "in_view")]
