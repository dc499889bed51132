"""The rewrites for onnxruntime's slow INT8 kernels."""

import numpy as np
import pytest
from edge_tools.build import int8
from edge_tools.build.graph import attribute, simplified

from edge.inference.cpu import CpuRunner
from tests.build import models


def pooled_net(kernel, pad, width):
    rng = np.random.default_rng(0)
    text = f"""(uint8[batch,16,{width},3] images) => (float[batch,4] scores) {{
        levels = Cast<to=1>(images)
        planes = Transpose<perm=[0,3,1,2]>(levels)
        stem = Conv<strides=[2,2], pads=[{pad},{pad},{pad},{pad}]>(planes, first, bias)
        lit = Relu(stem)
        pooled = AveragePool<kernel_shape=[2,2], strides=[2,2]>(lit)
        mixed = Conv(pooled, second)
        mean = GlobalAveragePool(mixed)
        row = Flatten(mean)
        scores = MatMul(row, head)
    }}"""
    shapes = {"first": (8, 3, kernel, kernel), "bias": (8,), "second": (8, 8, 1, 1), "head": (8, 4)}
    return simplified(models.parse(text, **{name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}))


@pytest.mark.parametrize(("kernel", "pad", "width"), [(3, 1, 24), (7, 3, 24), (4, 1, 24), (2, 0, 24), (3, 1, 22)])
def test_a_widened_first_layer_gives_the_same(kernel, pad, width, monkeypatch):
    images = np.random.default_rng(1).integers(0, 256, (3, 16, width, 3), np.uint8)
    source = pooled_net(kernel, pad, width)
    quantizer = int8.Quantizer(source, images, for_cpu=True)
    wide = quantizer.quantized()
    monkeypatch.setattr(int8, "widen_stem", lambda model: model)
    truth, widened, narrow = (
        CpuRunner(model.SerializeToString(), 1).run(images)["scores"] for model in (source, wide, quantizer.quantized())
    )
    fits = width % 4 == 0
    assert any(attribute(node, "strides") == [2, 1] for node in wide.graph.node) == fits
    assert any(node.op_type == "AveragePool" for node in wide.graph.node) != fits
    assert np.array_equal(widened, narrow)
    assert np.abs(widened - truth).max() < 0.05 * np.abs(truth).max()
