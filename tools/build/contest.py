"""Making the candidates for one back end, gating them, repairing INT8 and choosing."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from onnx import ModelProto

from edge.errors import EdgesortError
from edge.images import Image
from edge.inference.batching import Outputs, joined
from edge.inference.cpu import CpuRunner
from edge.inference.runner import Runner
from edge.packs.pack import Pack
from edge.packs.task import Graph, Task
from edge.packs.tasks import task_for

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
    compile: Callable[[Graph, ModelProto], bytes]
    open: Callable[[bytes], Runner]


def _serialized(_: Graph, model: ModelProto) -> bytes:
    return model.SerializeToString()


CPU = Target("CPU", _serialized, CpuRunner)
PREVIEW = Target("TensorRT graph", _serialized, partial(CpuRunner, simulate_int8=True))


@dataclass(eq=False)
class Candidate:
    graph: Graph
    target: Target
    precision: Precision
    stored: bytes = field(default=b"", repr=False)
    note: str = ""
    verdict: Verdict | None = None
    failure: str | None = None
    accuracy: float | None = None
    ms_per_image: float | None = None
    kept: bool = False


class _Tap:
    """A runner that keeps what it is shown."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self.backend, self.close = runner, runner.backend, runner.close
        self.shown: list[Image] = []

    def run(self, images: Image) -> Outputs:
        self.shown.append(images)
        return self._runner.run(images)


class Contest:
    """Among the forms of each of a pack's graphs. A form is judged by what the whole pack decides with it."""

    def __init__(self, pack: Pack, sources: dict[str, bytes], sample: Sample, min_agreement: float) -> None:
        """`sources` holds each graph of the pack's task, by name."""
        self._pack, self._sources, self._sample, self._min_agreement = pack, sources, sample, min_agreement
        self._manifest, self._kind = pack.manifest, task_for(pack.manifest)
        self._images = sample.images[sample.held_out]
        self.graphs = self._kind.graphs(pack.manifest)
        self._plain: dict[str, Runner] = {name: CpuRunner(source) for name, source in sources.items()}
        for graph in self.graphs:
            graph.check(self._plain[graph.name])
        self._runners, taps = dict(self._plain), {name: _Tap(runner) for name, runner in self._plain.items()}
        outputs = run_all(self._kind(pack, *taps.values()), sample.images, "Running the source")
        if not all(np.isfinite(values).all() for values in outputs.values()):
            raise EdgesortError("the source model gives NaN or infinite values on these images; train it again")
        self.source = {name: values[sample.held_out] for name, values in outputs.items()}
        self._shown = {name: np.concatenate(tap.shown) for name, tap in taps.items()}
        self.models = {name: portable(simplified(ModelProto.FromString(data))) for name, data in sources.items()}

    def accuracy(self, outputs: Outputs) -> float | None:
        """On the held-out images, if their folders name their classes."""
        folders = np.array(self._sample.folders[self._sample.held_out])
        if "boxes" in outputs or "" in folders:
            return None
        return float(np.mean(np.array(self._manifest.labels)[outputs["scores"].argmax(1)] == folders))

    def run(self, target: Target, precision: Precision) -> Iterator[list[Candidate]]:
        """For each graph, the candidates that were tried, with the one to serve marked as kept.

        A preview keeps all that pass. Each graph is tried beside the forms already kept, since their errors add up.
        """
        self._runners = dict(self._plain)
        with ExitStack() as stack:
            for graph in self.graphs:
                tried = self._run(graph, target, precision)
                if target is not PREVIEW and graph is not self.graphs[0] and not any(each.kept for each in tried):
                    # The precision asked for is the main graph's; another may need more.
                    tried = self._run(graph, target, "fp32") + [each for each in tried if each.precision != "fp32"]
                yield tried
                if target is not PREVIEW and graph is not self.graphs[-1]:
                    kept = next(each for each in tried if each.kept)
                    self._runners[graph.name] = stack.enter_context(closing(target.open(kept.stored)))

    def _run(self, graph: Graph, target: Target, precision: Precision) -> list[Candidate]:
        # The CPU's FP32 is the source itself, so it costs nothing and gives the others a yardstick.
        wants_fp32 = target is CPU or (target is not PREVIEW and precision in ("auto", "fp32"))
        tried = [self._fp32(graph, target)] if wants_fp32 else []
        if precision in ("auto", "fp16") and target is not CPU:  # CPUs run FP16 slower than FP32
            tried.append(self._fp16(graph, target))
        if precision in ("auto", "int8"):
            rivals = [each for each in tried if precision == "auto" and target is not PREVIEW and not each.failure]
            tried.append(self._int8(graph, target, rivals))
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

    def _fp32(self, graph: Graph, target: Target) -> Candidate:
        if target is CPU:
            return Candidate(
                graph, CPU, "fp32", self._sources[graph.name], "the source", accuracy=self.accuracy(self.source)
            )
        return self._gated(graph, target, "fp32", lambda: self.models[graph.name])

    def _fp16(self, graph: Graph, target: Target) -> Candidate:
        network = Network(self.models[graph.name], self._shown[graph.name])
        too_large = overflowing(network) if network.layers else set()
        left = sum(layer.name in too_large for layer in network.layers)
        if left == len(network.layers):
            cause = "every layer's values overflow FP16's range" if left else "it has no FP32 layers to convert"
            return Candidate(graph, target, "fp16", failure=cause)
        note = f"{left} of {len(network.layers)} layers left in FP32, or they would overflow" if left else ""
        return self._gated(graph, target, "fp16", partial(to_fp16, network, too_large), note)

    def _int8(self, graph: Graph, target: Target, rivals: list[Candidate]) -> Candidate:
        """Leave ever more of the most sensitive layers in float, while that can still beat the `rivals`."""
        calibration = self._shown[graph.name][: len(self._sample.calibration)]
        quantizer = Quantizer(self.models[graph.name], calibration, for_cpu=target is CPU)
        total = len(quantizer.layers)
        if not total:
            return Candidate(graph, target, "int8", failure="it has no inner FP32 layers to quantize")
        ranking: list[str] = []
        most = min(total - 1, math.ceil(total * 2 / 3))
        for count in sorted({0, most, *(2**power for power in range(most.bit_length()))}):
            if count and not ranking:
                ranking = most_sensitive(quantizer, calibration)
            note = f"{count} of {total} layers left in float" if count else ""
            candidate = self._gated(graph, target, "int8", partial(quantizer.quantized, ranking[:count]), note)
            if not candidate.failure or not candidate.verdict or candidate.verdict.inconclusive:
                break
            if rivals and (times := self._ms_per_image([*rivals, candidate]))[-1] * MIN_GAIN > min(times[:-1]):
                break
        return candidate

    def _gated(
        self, graph: Graph, target: Target, precision: Precision, make: Callable[[], ModelProto], note: str = ""
    ) -> Candidate:
        candidate = Candidate(graph, target, precision, note=note)
        title = f"{graph.name}, {target.name} {precision.upper()}{note and ', '}{note}"
        try:
            candidate.stored = target.compile(graph, make())
            with closing(target.open(candidate.stored)) as runner:
                task = self._kind(self._pack, *(self._runners | {graph.name: runner}).values())
                candidate.verdict, candidate.accuracy = self._judged(task, f"Checking {title}")
            candidate.failure = candidate.verdict.failure
        except EdgesortError as error:
            candidate.failure = str(error)
        log.info("%s: %s", title, candidate.failure or "passes")
        return candidate

    def _judged(self, task: Task, description: str) -> tuple[Verdict, float | None]:
        """The verdict and the accuracy. A candidate that is past saving after a quarter of the images stops there."""
        count = len(self._images) // 4
        first = run_all(task, self._images[:count], description)
        early = judge(joined([self.source], count), first, self._manifest, self._min_agreement)
        if not early.inconclusive and 1 - early.agreement > 5 * (1 - self._min_agreement):
            return early, None
        outputs = joined([first, run_all(task, self._images[count:], description)], len(self._images))
        return judge(self.source, outputs, self._manifest, self._min_agreement), self.accuracy(outputs)

    def _ms_per_image(self, candidates: list[Candidate]) -> list[float]:
        with ExitStack() as stack:
            runners = [stack.enter_context(closing(each.target.open(each.stored))) for each in candidates]
            batches = [self._shown[each.graph.name][: usual_batch(each.graph)] for each in candidates]
            calls = [partial(runner.run, batch) for runner, batch in zip(runners, batches, strict=True)]
            return [ms / len(batches[0]) for ms in time_ms(calls)]
