"""The rewrites of a graph, and the lint."""

import numpy as np
import onnx
import onnxruntime
import pytest
from edge_tools.build.cpu_form import fold_scaling, norms_as_convs
from edge_tools.build.equalize import equalized
from edge_tools.build.graph import simplified, store_weights_as_fp16
from edge_tools.build.int8 import Quantizer
from edge_tools.build.lint import lint
from edge_tools.build.network import Network
from onnx import numpy_helper

from edge.inference.cpu import CpuRunner, open_session
from tests.build import models

IMAGES = models.pictures(12)


def scores(model):
    return CpuRunner(model.SerializeToString()).run(IMAGES)["scores"]


def dense_net(mean=0.0):
    """With a batch norm after a Concat, and a padded first layer."""
    rng = np.random.default_rng(0)
    return simplified(
        models.parse(
            f"""(uint8[N,16,24,3] images) => (float[N,3] scores) {{
                {models.SCALING}
                centred = Sub(x, mean)
                a = Conv<pads=[1,1,1,1]>(centred, first)
                b = Conv(a, second)
                both = Concat<axis=1>(a, b)
                normed = BatchNormalization(both, gain, shift, shift, gain)
                active = Relu(normed)
                c = Conv(active, third)
                pooled = GlobalAveragePool(c)
                flat = Flatten(pooled)
                scores = MatMul(flat, head)
            }}""",
            order=[2, 1, 0],
            full=255.0,
            mean=np.reshape(mean, (-1, 1, 1)),
            first=rng.normal(size=(4, 3, 3, 3)),
            second=rng.normal(size=(4, 4, 1, 1)),
            third=rng.normal(size=(4, 8, 1, 1)),
            head=rng.normal(size=(4, 3)),
            gain=rng.uniform(0.5, 2, 8),
            shift=rng.normal(size=8),
        )
    )


def test_weights_stored_as_fp16_halve_the_file_and_the_build_sees_through_them():
    model = models.reference(depth=8)
    stored = store_weights_as_fp16(model)
    onnx.checker.check_model(stored, full_check=True)
    assert stored.ByteSize() < 0.65 * model.ByteSize()
    np.testing.assert_allclose(scores(stored), scores(model), atol=1e-4)
    assert len(Network(simplified(stored), IMAGES).layers) == 9


def test_weights_that_fp16_cannot_hold_are_left():
    model = models.reference(gains={1: 1e6})
    np.testing.assert_allclose(scores(store_weights_as_fp16(model)), scores(model), atol=1e-4)


@pytest.mark.parametrize("mean", [0.0, 100 / 255, [0.485, 0.456, 0.406]])
def test_the_rewrites_for_the_cpu_keep_the_arithmetic(mean):
    model = dense_net(mean)
    rewritten, _ = fold_scaling(Network(norms_as_convs(Network(model, IMAGES)), IMAGES))
    rewritten = equalized(Network(rewritten, IMAGES))
    assert "BatchNormalization" not in {node.op_type for node in rewritten.graph.node}
    np.testing.assert_allclose(scores(rewritten), scores(model), rtol=1e-3, atol=1e-4)


def test_the_cpu_runs_int8_from_the_pixels_to_the_head(tmp_path):
    model = dense_net()
    quantized = Quantizer(model, IMAGES, for_cpu=True).quantized()
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    open_session(quantized.SerializeToString(), options)
    steps = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert steps[:5] == ["QLinearConv", "QLinearConv", "QLinearConcat", "QLinearConv", "QLinearConv"]
    assert np.abs(scores(quantized) - scores(model)).max() < 0.05 * np.abs(scores(model)).max()


def test_a_layer_left_in_float_between_int8_layers_really_runs_in_float():
    quantizer = Quantizer(dense_net(), IMAGES, for_cpu=True)
    graph = quantizer.quantized([quantizer.layers[1].name]).SerializeToString()
    literal = CpuRunner(graph, simulate_int8=True).run(IMAGES)["scores"]
    np.testing.assert_allclose(CpuRunner(graph).run(IMAGES)["scores"], literal, atol=2e-4 * np.abs(literal).max())


def test_cpu_weights_cannot_saturate_a_16_bit_sum_of_two_products():
    graph = Quantizer(dense_net(), IMAGES, for_cpu=True).quantized().graph
    weights = [numpy_helper.to_array(each) for each in graph.initializer if each.data_type == onnx.TensorProto.INT8]
    assert 30_000 < 2 * 255 * max(int(np.abs(each).max()) for each in weights) <= 32_767


def test_only_the_tensorrt_form_passes_the_lint():
    assert lint(Quantizer(dense_net(), IMAGES, for_cpu=False).quantized()) == []
    problems = " ".join(lint(Quantizer(dense_net(), IMAGES, for_cpu=True).quantized()))
    assert "not symmetric INT8" in problems and "INT32 bias" in problems and "reads uint8" in problems


@pytest.mark.parametrize(
    ("node", "problem"),
    [
        ("y = NonZero(x)", "fixed number"),
        ("y = Mod<fmod=1>(x, x)", "a - b"),
        ("y = NonMaxSuppression(x, x)", "export without NMS"),
        ("y = com.microsoft.Gelu(x)", "standard ONNX"),
        ("y = If<then_branch = a () => () {}, else_branch = b () => () {}>(x)", "control flow"),
        ("y, i = TopK(x, many)", "lower it to 3840"),
        ("y, i = TopK<axis=0>(x, many)", "lower it to 2"),
        ("k = Shape(many) \n y, i = TopK(x, k)", "make K a constant"),
        ("y = Cast<to=11>(x)", "float64"),
        ("y = QuantizeLinear(x, one)", "no constant zero point"),
        ("y = QuantizeLinear(x, negative, zero)", "positive scales"),
        ("y = QuantizeLinear<axis=0>(x, ones, zeros)", "per-channel scales on an activation"),
    ],
)
def test_the_lint_names_the_node_and_the_fix(node, problem):
    arrays = {"many": [4000], "one": 1.0, "ones": [1.0, 1.0], "negative": -1.0, "zero": np.int8(0)}
    model = models.parse(
        f"(float[2,5000] x) => (float[2,5000] z) {{ z = Relu(x) \n {node} }}", zeros=np.zeros(2, np.int8), **arrays
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    [line] = lint(model)
    assert "node 'y'" in line and problem in line


def test_the_lint_refuses_free_sizes_and_other_outputs():
    [size, output] = lint(models.parse("(float[N,W] x) => (int64[N,1] y) { y = ArgMax<axis=1>(x) }"))
    assert "input 'x' has a free size" in size and "output 'y' is not float32" in output
