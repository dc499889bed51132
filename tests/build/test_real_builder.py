"""Our graphs and our lint, before NVIDIA's real parser and builder. No engine is run."""

import numpy as np
import onnx
import pytest
from edge_tools.build.graph import simplified
from edge_tools.build.half import overflowing, to_fp16
from edge_tools.build.int8 import Quantizer
from edge_tools.build.lint import lint
from edge_tools.build.network import Network

from edge.packs.pack import bundled_packs, load_pack
from edge.packs.tasks import open_task
from tests.build import models, rtx
from tests.build.models import import_model

FILES = [path for folder in bundled_packs().values() for path in sorted(folder.glob("*.onnx"))]
GRAPHS = list({hash(path.read_bytes()): path for path in FILES}.values())  # two packs may hold the same file


def assert_builds_in_each_precision(source, task="classify"):
    model = simplified(source)
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    images = np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)
    network = Network(model, images)
    half, int8 = to_fp16(network, overflowing(network)), Quantizer(model, images, for_cpu=False).quantized()
    assert any(each.data_type == onnx.TensorProto.FLOAT16 for each in half.graph.initializer)
    assert any(node.op_type == "QuantizeLinear" for node in int8.graph.node)
    assert len({rtx.builds(graph, task) for graph in (model, half, int8)}) == 3


@pytest.mark.parametrize(
    "path", [path for path in GRAPHS if ".int8" not in path.name], ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_graph_of_every_bundled_pack_builds(path):
    """The packs' INT8 files are the CPU's own form of a graph that is built here."""
    source = onnx.load(path)
    assert "RoiAlign" not in {node.op_type for node in source.graph.node}
    assert_builds_in_each_precision(source, load_pack(path.parent).manifest.task)


@pytest.mark.parametrize("kind", models.IMPORTED)
def test_every_kind_of_import_builds(tmp_path, kind):
    manifest, graph = import_model(*models.IMPORTED[kind](tmp_path))
    assert_builds_in_each_precision(onnx.load_from_string(graph), manifest.task)


def test_a_stored_pack_with_roi_align_still_runs_and_now_builds(tmp_path):
    text, arrays = models.trunk()
    graph = models.parse(
        f"""(uint8[1,16,24,3] images) => (float[1,2,4] boxes, float[1,2,3] scores) {{
            {models.SCALING} {text}
            pooled = RoiAlign<mode="avg", coordinate_transformation_mode="half_pixel", sampling_ratio=1,
                output_height=1, output_width=1>(features, regions, owners)
            rows = Reshape(pooled, by_box)
            scores = MatMul(rows, head)
            shifts = MatMul(rows, box_head)
            boxes = Add(shifts, regions)
        }}""",
        order=[2, 1, 0],
        full=255.0,
        regions=[[0.0, 0, 8, 8], [8, 8, 24, 16]],
        owners=[0, 0],
        by_box=[1, 2, 8],
        head=np.eye(8, 3),
        box_head=np.eye(8, 4),
        **arrays,
    )
    models.write_pack(tmp_path / "old", graph)
    scores = open_task(load_pack(tmp_path / "old"), "cpu").answer(models.pictures(3))["scores"]
    assert scores.argmax(2).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert not rtx.accepts(graph)  # the plugin needs a device
    assert_builds_in_each_precision(graph, "detect")


ARRAYS = {
    **{"one": 1.0, "half": 0.5, "ones": np.ones(4), "row": np.ones(8), "negative": -1.0, "yes": True},
    **{"zero": np.int8(0), "three": np.int8(3), "unsigned": np.uint8(0), "power": np.uint32(2)},
    **{"few": [8], "most": [3840], "many": [3841], "flat": [1, -1], "first": [[0]], "block": np.ones((1, 4, 8, 8))},
    **{"twice": [1.0, 1, 2, 2], "roi": [0.0, 0, 0, 0, 1, 1, 1, 1], "tiles": [1, 4, 2, 2]},
}
PAIR = "q = QuantizeLinear(x, {0}) \n y = DequantizeLinear(q, {0})"
TOP_K = "t = Tile(x, tiles) \n f = Reshape(t, flat) \n y, i = TopK(f, {})"
PASSES = [
    *(f"y = {op}(x)" for op in ("Erf", "HardSwish", "HardSigmoid", "Softplus", "Elu", "LogSoftmax", "ReduceL2")),
    "y = LayerNormalization(x, row)",
    "y = InstanceNormalization(x, ones, ones)",
    "y = BatchNormalization(x, ones, ones, ones, ones)",
    "y = Dropout(x, half)",
    "y = MaxPool<kernel_shape=[3,3], ceil_mode=1, strides=[2,2]>(x)",
    "y = LpPool<kernel_shape=[2,2]>(x)",
    "y = DepthToSpace<blocksize=2>(x)",
    'y = Resize<mode="linear">(x, , twice)',
    'y = Resize<mode="cubic">(x, , twice)',
    "y = ScatterND(x, first, block)",
    'y = Einsum<equation="nchw,w->nch">(x, row)',
    TOP_K.format("most"),
    PAIR.format("one, zero"),
]
FAILS = [
    "y = Det(x)",
    "i = NonZero(x) \n y = Cast<to=1>(i)",
    "y = Unique(x)",
    "s = SplitToSequence(x) \n y = ConcatFromSequence<axis=0>(s)",
    "q, y, z = DynamicQuantizeLinear(x)",
    "p, i = MaxPool<kernel_shape=[2,2]>(x) \n y = Cast<to=1>(i)",
    "y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)",
    "y = LpPool<kernel_shape=[2,2], p=3>(x)",
    "n, y = LayerNormalization(x, row)",
    "y, m, v = BatchNormalization<training_mode=1>(x, ones, ones, ones, ones)",
    "y = Dropout(x, half, yes)",
    'y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, roi, twice)',
    'y = ScatterND<reduction="add">(x, first, block)',
    "y = Pow(x, power)",
    "b = Cast<to=2>(x) \n s = Add(b, b) \n y = Cast<to=1>(s)",
    "y = com.microsoft.FastGelu(x)",
    TOP_K.format("many"),
    PAIR.format("one, three"),
    PAIR.format("negative, zero"),
]
# This parser takes these, but JetPack's can't be relied on to.
ONLY_WE_REFUSE = [
    "y = Mod<fmod=1>(x, one)",
    PAIR.format("one, unsigned"),
    "d = Cast<to=11>(x) \n y = Cast<to=1>(d)",
]


@pytest.mark.parametrize("nodes", PASSES + FAILS + ONLY_WE_REFUSE)
def test_the_lint_agrees_with_the_real_builder(nodes):
    arrays = {name: value for name, value in ARRAYS.items() if name in nodes}
    graph = models.parse(f"(float[1,4,8,8] x) => (float[] y) {{ {nodes} }}", **arrays)
    graph.opset_import.add(domain="com.microsoft", version=1)
    assert (not lint(graph), rtx.accepts(graph)) == (nodes in PASSES, nodes not in FAILS)
