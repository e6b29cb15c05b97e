"""DAgger (Ross et al., 2011): the actor drives, and learns what the task's script would have done.

It has no critic and no reward. The two detectors learn from the simulator's keypoints, and the
actor from what they saw while it acted, so it also learns how far to trust them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from t2rd_core.learning import hardware
from t2rd_core.learning.data.augment import cut_windows
from t2rd_core.learning.data.replay_buffer import Batch, ReplayBuffer
from t2rd_core.learning.data.workers import Step
from t2rd_core.learning.method import Sizes
from t2rd_core.learning.muon import Muon
from t2rd_core.learning.optimisers import adam
from t2rd_core.learning.pose_policy import PosePolicy, action_of, answer_for
from t2rd_core.learning.sac import Metrics
from t2rd_core.learning.vision.keypoint_encoder import DetectorEncoder, read_weights
from t2rd_core.runtime.spec import GRIPPER_OPENING, IMAGE, TOOL_POSITION, TOOL_YAW, WRIST_IMAGE
from t2rd_core.settings.schema import Settings

_INPUTS = (IMAGE, WRIST_IMAGE, TOOL_POSITION, TOOL_YAW, GRIPPER_OPENING)
_LABELS = ("image", "keypoints", "in_view")
_MOST_LESSONS = 100_000
_ACTOR_STEPS = 6  # in each update; they need no pictures, and so are cheap
_NOISE = 0.12  # on the actor's own scale, while it acts
_FIXED_CAMERA_SHARE = 0.6  # of the wrist's batch; it needs centimetres, and the wrist millimetres


class ImitationLearner(nn.Module):
    # What the actor saw and what it should have said. These are tiny, so they outlast the pictures.
    lessons: Tensor

    def __init__(self, settings: Settings, sizes: Sizes, device: torch.device) -> None:
        super().__init__()
        self.settings, self.sizes, self.device = settings, sizes, device
        self.policy = policy = PosePolicy(settings, sizes.robot_spec)
        self.register_buffer(
            "lessons", torch.zeros(_MOST_LESSONS, policy.locator.size + sizes.action)
        )
        self.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._count, self._done = 0, 0.0
        self._encoders = {"": policy.encoder, "wrist_": policy.wrist_encoder}
        for encoder in self._encoders.values():
            encoder.in_bfloat16 = hardware.uses_bfloat16(settings, device)
        filters = [w for encoder in self._encoders.values() for w in encoder.normalised_filters()]
        muon = [Muon(filters, settings.muon_learning_rate)] if settings.muon_learning_rate else []
        rest = adam([*self._encoders.values()], settings.keypoint_learning_rate, muon)
        self._for_encoders: list[Optimizer] = [*muon, rest]
        self._for_actor = adam([policy.actor], settings.learning_rate)
        self._optimisers = [*self._for_encoders, self._for_actor]

    @property
    def unread_columns(self) -> set[str]:
        return {"features", "state", "expert_action", "action", "reward", "terminal", *_INPUTS[2:]}

    def begin(self, first: Step) -> None:
        settings = self.settings
        if not settings.starts_pretrained:
            return
        weights = read_weights(settings.pretrained, settings.encoder_channels)
        for camera, encoder in self._encoders.items():
            images, truth, in_view = (self._tensor(first[f"pose_{camera}{n}"]) for n in _LABELS)
            encoder.start_from(weights, images.float().permute(0, 3, 1, 2), truth, in_view)

    @torch.no_grad()
    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """At first the script drives in every environment, and in ever fewer as the run goes on."""
        mu, yaw_rad, wanted = self._take_lessons(step, "")
        self._take_lessons(step, "pose_")  # an episode's steps are much alike, and poses are not
        answer = self.policy.actor(mu)
        scripted = round(len(mu) * max(0.0, 1 - self._done / self.settings.scripted_share))
        answer[:scripted] = wanted[:scripted]
        action = action_of(answer + _NOISE * torch.randn_like(answer), yaw_rad)
        return action.cpu().numpy(), mu.cpu().numpy()

    def schedule(self, steps: int) -> None:
        self._done = steps / self.settings.steps
        share = np.interp(self._done, (0.25, 1), (1, self.settings.final_learning_rate_share))
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * float(share)

    def update(self, replay: ReplayBuffer, index: int, rng: np.random.Generator) -> Metrics:
        losses = {
            f"loss/{camera}keypoint": self._detector_loss(encoder, camera, replay, rng)
            for camera, encoder in self._encoders.items()
        }
        _descend(self._for_encoders, torch.stack(list(losses.values())).sum())
        for _ in range(_ACTOR_STEPS):
            losses["loss/imitation"] = self._imitation_loss()
            _descend([self._for_actor], losses["loss/imitation"])
        return {name: loss.detach() for name, loss in losses.items()}

    def snapshot(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        counters = {"count": self._count, "done": self._done}
        return {"weights": self.state_dict(), "optimisers": optimisers} | counters

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load_state_dict(snapshot["weights"])
        self._count, self._done = snapshot["count"], snapshot["done"]
        for optimiser, state in zip(self._optimisers, snapshot["optimisers"], strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["state"]})

    def _take_lessons(self, step: Step, source: str) -> tuple[Tensor, Tensor, Tensor]:
        """Gives mu, the yaw, and what the actor should say."""
        inputs = {n: self._tensor(step[source + n]) for n in _INPUTS if source + n in step}
        mu, yaw_rad = self.policy.eval().see(**inputs)[0].mu, inputs[TOOL_YAW]
        self.policy.train()
        actions = step[f"{source}expert_action"]
        wanted = answer_for(self._tensor(actions), yaw_rad)
        usable = np.flatnonzero(np.isfinite(actions).all(1))
        rows = self._tensor((self._count + np.arange(len(usable))) % _MOST_LESSONS)
        self.lessons[rows] = torch.cat([mu, wanted], dim=1)[self._tensor(usable)]
        self._count += len(usable)
        return mu, yaw_rad, wanted

    def _imitation_loss(self) -> Tensor:
        """Of the newest lessons, since the older ones came through worse detectors."""
        newest = min(_MOST_LESSONS, round(self._count * self.settings.replay_newest_share))
        back = torch.randint(max(newest, 1), (self.settings.batch_size,), device=self.device)
        rows = self.lessons[(self._count - 1 - back) % _MOST_LESSONS]
        mu, wanted = rows.split([self.policy.locator.size, self.sizes.action], dim=1)
        # Nearly the median, which picks one side where the mean would hover between two.
        return F.smooth_l1_loss(self.policy.actor(mu), wanted, beta=0.1)

    def _detector_loss(
        self, encoder: DetectorEncoder, camera: str, replay: ReplayBuffer, rng: np.random.Generator
    ) -> Tensor:
        settings, share = self.settings, 1.0 if camera else _FIXED_CAMERA_SHARE
        sizes = {camera: settings.auxiliary_batch_size, f"pose_{camera}": settings.pose_batch_size}
        parts = [
            _labelled(replay.sample(round(share * size), rng), source)
            for source, size in sizes.items()
        ]
        images, truth, in_view = map(torch.cat, zip(*parts, strict=True))
        shift_px, side_px = settings.shift_px, settings.image_size_px
        corners_xy = torch.randint(-shift_px, shift_px + 1, (len(images), 2), device=self.device)
        maps = encoder.vote(cut_windows(images, corners_xy, side_px))
        return encoder.keypoint_loss(maps, truth - 2 * corners_xy[:, None] / side_px, in_view)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self.device)


def _labelled(batch: Batch, source: str) -> list[Tensor]:
    return [batch.now(source + name) for name in _LABELS]


def _descend(optimisers: list[Optimizer], loss: Tensor) -> None:
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward()
    for optimiser in optimisers:
        optimiser.step()
