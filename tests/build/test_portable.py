"""The rewrites that give every TensorRT the same graph keep its arithmetic."""

import numpy as np
import onnx
import pytest
from edge_tools.build.graph import attribute, opset_of
from edge_tools.build.lint import lint
from edge_tools.build.portable import portable
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.inference.cpu import open_session, run_session
from tests.build import models, rtx

X = np.random.default_rng(0).normal(0, 2, (1, 5, 6, 7)).astype(np.float32)
ARRAYS = {
    "axes": [2, 3],
    "twice": [1.0, 1, 2, 2],
    "pads": [1, 1, 1, 1],
    "grid": np.random.default_rng(1).uniform(-1, 1, (1, 2, 2, 2)),
    "gain": np.ones(7),
}


def one_node(node, opset):
    model = models.parse(f"(float[1,5,6,7] x) => (float[A,B,C,D] y) {{ {node} }}", opset, **ARRAYS)
    model.ir_version = 10
    return model


def output(model, **feed):
    return run_session(open_session(model.SerializeToString()), feed)[0]


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (18, "y = ReduceMean<noop_with_empty_axes=0>(x, axes)"),
        (18, "y = ReduceL2<noop_with_empty_axes=1>(x, axes)"),
        (20, "y = ReduceMax(x)"),
        (18, "y = ReduceSum(x, axes)"),
        (18, "a, b, y = Split<axis=1, num_outputs=3>(x)"),
        (19, 'y = Resize<antialias=0, keep_aspect_ratio_policy="stretch", mode="linear">(x, , twice)'),
        (19, "y = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(x)"),
        (19, "y = Cast<to=1, saturate=1>(x)"),
        (18, "y = Mish(x)"),
        (20, "y = Gelu(x)"),
        (20, 'y = Gelu<approximate="tanh">(x)'),
        (20, 'y = GridSample<mode="linear">(x, grid)'),
    ],
)
def test_a_newer_opset_is_restated_for_tensorrt_8_6(opset, node):
    source = one_node(node, opset)
    restated = portable(source)
    assert (opset_of(restated), restated.ir_version, lint(restated)) == (17, 8, [])
    np.testing.assert_allclose(output(restated, x=X), output(source, x=X), rtol=1e-4, atol=1e-5)
    assert rtx.accepts(restated)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (18, 'y = Pad<mode="edge">(x, pads, , axes)'),
        (18, "size = Shape<end=1>(x) \n y = ReduceMean(x, size)"),
        (20, 'y = GridSample<mode="cubic">(x, grid)'),
        (23, "y = RMSNormalization(x, gain)"),
    ],
)
def test_what_has_no_older_form_is_named(opset, node):
    source = one_node(node, opset)
    assert portable(source) == source
    [line] = lint(source)
    assert "node 'y'" in line and "export with opset 17" in line


def test_the_builder_is_given_axes_as_an_attribute(monkeypatch):
    """TensorRT 8.6 would take this mean over the batch and the channels too."""
    source = models.reference(opset=18)
    [pool] = [node for node in source.graph.node if node.op_type == "GlobalAveragePool"]
    pool.op_type = "ReduceMean"
    pool.input.append("axes")
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2, 3]), "axes"))
    monkeypatch.setattr("edge_tools.build.engine._build", lambda *given: given[-1])
    [mean] = [node for node in rtx.builds(source).graph.node if node.op_type == "ReduceMean"]
    assert (len(mean.input), attribute(mean, "axes")) == (1, [2, 3])


def pooling(rows=2, columns=3, samples=1):
    return models.parse(
        f"""(float[1,5,6,7] x, float[4,4] boxes) => (float[4,5,{rows},{columns}] y) {{
            y = RoiAlign<mode="avg", coordinate_transformation_mode="half_pixel", sampling_ratio={samples},
                spatial_scale=0.125, output_height={rows}, output_width={columns}>(x, boxes, owners)
        }}""",
        owners=[0] * 4,
    )


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 2**32))
def test_plain_pooling_is_roi_align_inside_the_picture_and_out(rows, columns, seed):
    boxes = np.sort(np.random.default_rng(seed).uniform(-30, 90, (4, 2, 2)), 1).reshape(4, 4).astype(np.float32)
    source = pooling(rows, columns)
    plain = portable(source)
    assert "RoiAlign" not in {node.op_type for node in plain.graph.node}
    np.testing.assert_allclose(output(plain, x=X, boxes=boxes), output(source, x=X, boxes=boxes), atol=1e-4)


def test_a_box_that_is_no_number_reads_nothing():
    assert not output(portable(pooling()), x=X, boxes=np.full((4, 4), np.nan, np.float32)).any()


def test_other_kinds_of_pooling_are_left():
    assert portable(pooling(samples=2)) == pooling(samples=2)
