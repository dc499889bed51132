"""Making the candidates for one back end, gating them, repairing INT8 and choosing."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from onnx import ModelProto

from edge.errors import EdgesortError
from edge.inference.batching import Outputs, joined
from edge.inference.cpu import CpuRunner
from edge.inference.runner import Runner, check_contract
from edge.packs.pack import Manifest

from .engine import usual_batch
from .gate import Verdict, judge, run_all
from .graph import simplified
from .half import overflowing, to_fp16
from .int8 import Quantizer
from .network import Network
from .portable import portable
from .sample import Sample
from .sensitivity import most_sensitive
from .timing import time_ms

log = logging.getLogger(__name__)

Precision = Literal["auto", "fp32", "fp16", "int8"]
MIN_GAIN = 1.05  # a lower precision has to be this much faster, or timing noise would choose


@dataclass(frozen=True)
class Target:
    """Where candidates run. `compile` turns a graph into what is stored, and `open` runs that."""

    name: str
    compile: Callable[[ModelProto], bytes]
    open: Callable[[bytes], Runner]


CPU = Target("CPU", ModelProto.SerializeToString, CpuRunner)
PREVIEW = Target("TensorRT graph", ModelProto.SerializeToString, partial(CpuRunner, simulate_int8=True))


@dataclass(eq=False)
class Candidate:
    target: Target
    precision: Precision
    stored: bytes = field(default=b"", repr=False)
    note: str = ""
    verdict: Verdict | None = None
    failure: str | None = None
    accuracy: float | None = None
    ms_per_image: float | None = None
    kept: bool = False


class Trial:
    def __init__(self, manifest: Manifest, reference: bytes, sample: Sample, min_agreement: float) -> None:
        self._manifest, self._reference, self._sample, self._min_agreement = manifest, reference, sample, min_agreement
        self._images = sample.images[sample.held_out]
        self._batch = self._images[: usual_batch(manifest)]
        with closing(CpuRunner(reference)) as runner:
            check_contract(runner, manifest)
            self.source = run_all(runner, self._images, "Running the source")
        if not all(np.isfinite(values).all() for values in self.source.values()):
            raise EdgesortError("the source model gives NaN or infinite values on these images; train it again")
        self.model = portable(simplified(ModelProto.FromString(reference)))

    def accuracy(self, outputs: Outputs) -> float | None:
        """On the held-out images, if their folders name their classes."""
        folders = np.array(self._sample.folders[self._sample.held_out])
        if self._manifest.task != "classify" or "" in folders:
            return None
        return float(np.mean(np.array(self._manifest.labels)[outputs["scores"].argmax(1)] == folders))

    def run(self, target: Target, precision: Precision) -> list[Candidate]:
        """The candidates that were tried, with the one to serve marked as kept; a preview keeps all that pass."""
        # The CPU's FP32 is the source itself, so it costs nothing and gives the others a yardstick.
        wants_fp32 = target is CPU or (target is not PREVIEW and precision in ("auto", "fp32"))
        tried = [self._fp32(target)] if wants_fp32 else []
        if precision in ("auto", "fp16") and target is not CPU:  # CPUs run FP16 slower than FP32
            tried.append(self._fp16(target))
        if precision in ("auto", "int8"):
            rivals = [each for each in tried if precision == "auto" and target is not PREVIEW and not each.failure]
            tried.append(self._int8(target, rivals))
        passed = [each for each in tried if not each.failure]
        if target is not PREVIEW:
            for each, ms in zip(passed, self._ms_per_image(passed), strict=True):
                each.ms_per_image = ms
        if precision != "auto":
            passed = [each for each in passed if each is tried[-1]]
        elif target is not PREVIEW:
            passed = sorted(passed, key=lambda each: (each.ms_per_image or 0) * MIN_GAIN ** tried.index(each))[:1]
        for each in passed:
            each.kept = True
        return tried

    def _fp32(self, target: Target) -> Candidate:
        if target is CPU:
            return Candidate(CPU, "fp32", self._reference, "the source", accuracy=self.accuracy(self.source))
        return self._gated(target, "fp32", lambda: self.model)

    def _fp16(self, target: Target) -> Candidate:
        network = Network(self.model, self._sample.images)
        too_large = overflowing(network) if network.layers else set()
        left = sum(layer.name in too_large for layer in network.layers)
        if left == len(network.layers):
            cause = "every layer's values overflow FP16's range" if left else "it has no FP32 layers to convert"
            return Candidate(target, "fp16", failure=cause)
        note = f"{left} of {len(network.layers)} layers left in FP32, or they would overflow" if left else ""
        return self._gated(target, "fp16", partial(to_fp16, network, too_large), note)

    def _int8(self, target: Target, rivals: list[Candidate]) -> Candidate:
        """Leave ever more of the most sensitive layers in float, while that can still beat the `rivals`."""
        quantizer = Quantizer(self.model, self._sample.calibration, for_cpu=target is CPU)
        total = len(quantizer.layers)
        if not total:
            return Candidate(target, "int8", failure="it has no inner FP32 layers to quantize")
        ranking: list[str] = []
        most = min(total - 1, math.ceil(total * 2 / 3))
        for count in sorted({0, most, *(2**power for power in range(most.bit_length()))}):
            if count and not ranking:
                ranking = most_sensitive(quantizer, self._sample.calibration)
            note = f"{count} of {total} layers left in float" if count else ""
            candidate = self._gated(target, "int8", partial(quantizer.quantized, ranking[:count]), note)
            if not candidate.failure or not candidate.verdict or candidate.verdict.inconclusive:
                break
            if rivals and (times := self._ms_per_image([*rivals, candidate]))[-1] * MIN_GAIN > min(times[:-1]):
                break
        return candidate

    def _gated(self, target: Target, precision: Precision, make: Callable[[], ModelProto], note: str = "") -> Candidate:
        candidate = Candidate(target, precision, note=note)
        title = f"{target.name} {precision.upper()}{note and ', '}{note}"
        try:
            candidate.stored = target.compile(make())
            with closing(target.open(candidate.stored)) as runner:
                candidate.verdict, candidate.accuracy = self._judged(runner, f"Checking {title}")
            candidate.failure = candidate.verdict.failure
        except EdgesortError as error:
            candidate.failure = str(error)
        log.info("%s: %s", title, candidate.failure or "passes")
        return candidate

    def _judged(self, runner: Runner, description: str) -> tuple[Verdict, float | None]:
        """The verdict and the accuracy. A candidate that is past saving after a quarter of the images stops there."""
        count = len(self._images) // 4
        first = run_all(runner, self._images[:count], description)
        early = judge(joined([self.source], count), first, self._manifest, self._min_agreement)
        if not early.inconclusive and 1 - early.agreement > 5 * (1 - self._min_agreement):
            return early, None
        outputs = joined([first, run_all(runner, self._images[count:], description)], len(self._images))
        return judge(self.source, outputs, self._manifest, self._min_agreement), self.accuracy(outputs)

    def _ms_per_image(self, candidates: list[Candidate]) -> list[float]:
        with ExitStack() as stack:
            runners = [stack.enter_context(closing(each.target.open(each.stored))) for each in candidates]
            return [ms / len(self._batch) for ms in time_ms([partial(each.run, self._batch) for each in runners])]
