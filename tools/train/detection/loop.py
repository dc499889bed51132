"""The training loop that both detectors share."""

import io
import logging
import math
import os
import pickle
import time
from pathlib import Path

import cv2
import timm.optim
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.progress import track

from ..loop import has_bfloat16, warm_cosine
from .losses import Truth
from .scenes import DetectorScenes

log = logging.getLogger(__name__)

RATE_AT_BATCH_32 = 2e-3
BODY_RATE_SHARE = 0.4  # what ImageNet taught is what tells a stone from a shell, so the body changes slowly
SETTLE_FROM = 0.75  # of the schedule
CHECKPOINT_EVERY_S = 60


class _Objective(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor, boxes: Tensor, classes: Tensor) -> Tensor:
        rgb = images.flip(-1).permute(0, 3, 1, 2) / 255
        with torch.autocast(
            images.device.type, torch.bfloat16, enabled=has_bfloat16(images.device), cache_enabled=False
        ):
            return self.model.loss(rgb, Truth(boxes, classes))


class Training:
    """Picks up from `checkpoint` if that was saved under the same `key`: the same data and settings."""

    def __init__(self, model: nn.Module, scenes: DetectorScenes, checkpoint: Path, key: str) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = model.to(self.device, memory_format=torch.channels_last).train()
        self.scenes, self.design, self.checkpoint = scenes, scenes.design, checkpoint
        self.key = f"{key} {self.device}"
        self.optimizer = _optimizer(model, RATE_AT_BATCH_32 * math.sqrt(self.design.batch / 32), self.device)
        self.step, self.spent_s = 0, 0.0
        if checkpoint.exists():
            self._resume()

    @property
    def progress(self) -> float:
        return max(self.step / self.design.steps, self.spent_s / 60 / (self.design.minutes or math.inf))

    def run(self) -> None:
        try:
            self._run()
        except KeyboardInterrupt:
            self._save()
            log.warning("Stopped at step %d. Run the same command again to resume.", self.step)
            raise
        except torch.OutOfMemoryError as error:
            raise EdgesortError("the GPU ran out of memory; give a smaller --batch or --size") from error
        self._save()  # so that a failure to write the pack costs no training
        self.model.cpu().eval()

    def _run(self) -> None:
        objective = _Objective(self.model)
        workers = 0
        if self.device == "cuda":
            # Launching DenseNet's thousands of small kernels takes longer than running them, so record them once.
            example = tuple(torch.from_numpy(part).cuda() for part in self.scenes[0])
            objective = torch.cuda.make_graphed_callables(objective, example)
            workers = min(12, os.cpu_count() or 1)
        steps = range(self.step, self.design.steps)
        batches = DataLoader(
            self.scenes, None, sampler=steps, num_workers=workers, worker_init_fn=_one_thread, pin_memory=workers > 0
        )
        began_s, saved_s = time.monotonic() - self.spent_s, self.spent_s
        for batch in track(batches, "Training", len(steps)):
            if (before := self.progress) >= 1:
                break
            if before >= SETTLE_FROM and self.device == "cpu":
                self.model.eval()  # a small batch's statistics differ from the running ones that the pack will use
            loss = self._learn(objective(*(part.to(self.device, non_blocking=True) for part in batch)))
            self.step, self.spent_s = self.step + 1, time.monotonic() - began_s
            if int(10 * self.progress) > int(10 * before) or self.step == steps.start + 10:
                left_s = self.spent_s * max(0, 1 / self.progress - 1)
                log.info("step %d: loss %.3f, %.0f min left", self.step, loss.item(), left_s / 60)
            if self.spent_s - saved_s >= CHECKPOINT_EVERY_S:
                self._save()
                saved_s = self.spent_s

    def _learn(self, loss: Tensor) -> Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = warm_cosine(self.progress) * group["peak_lr"]
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 5)
        self.optimizer.step()
        return loss.detach()

    def _save(self) -> None:
        file = io.BytesIO()
        states = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save({"key": self.key, "step": self.step, "spent_s": self.spent_s, **states}, file)
        self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.checkpoint, file.getvalue())

    def _resume(self) -> None:
        try:
            saved = torch.load(self.checkpoint, self.device, weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise EdgesortError(f"{self.checkpoint}: damaged; delete it to start again") from error
        if saved["key"] != self.key:
            raise EdgesortError(
                f"{self.checkpoint}: is an unfinished training with other data, options or hardware; "
                "repeat that command to resume it, or delete this file to start again"
            )
        self.model.load_state_dict(saved["model"])
        self.optimizer.load_state_dict(saved["optimizer"])
        self.step, self.spent_s = saved["step"], saved["spent_s"]
        log.info("Resuming at step %d", self.step)


def _optimizer(model: nn.Module, rate: float, device: str) -> torch.optim.Optimizer:
    """Muon learns more from each step. On a GPU, where steps are cheap, its own work would take the most time."""
    kinds: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, weights in model.named_parameters():
        kinds.setdefault((".body." in name, weights.ndim > 1), []).append(weights)
    groups = [
        {"params": weights, "peak_lr": rate * (BODY_RATE_SHARE if in_body else 1), "weight_decay": 0.05 * decays}
        for (in_body, decays), weights in kinds.items()
    ]
    if device == "cuda":
        return torch.optim.AdamW(groups)
    return timm.optim.Muon(groups, momentum=0.9, nesterov=True, normalize_spatial=False)


def _one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)
