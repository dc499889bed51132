"""The mango paper's 1-3-1 network, from the share of the skin that is defective to that of the flesh that is rotten."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from edge.errors import EdgesortError
from edge.inference.cpu import open_session, run_session
from edge.packs.pack import Manifest, Rot, load_pack
from edge.strict import validated

from ...build.graph import read_model
from ...build.opset import OPSET
from ...spreadsheet import read_columns
from ..export import CARD, IR_VERSION, check_out
from ..finish import finish_pack

Doubles = NDArray[np.float64]

HIDDEN = 3
MIN_PAIRS = 15  # the network has 10 weights
FOLDS = 5
STARTS = 3  # so small a network often settles in a poor minimum
PENALTY = 1e-5  # keeps the curve smooth between few points
RESIDUALS = "residuals.csv"


def read_pairs(path: Path) -> Doubles:
    """[pairs, 2]: the defect ratio and the rot ratio."""
    rows = read_columns(path, ("defect", "rot"))
    pairs = np.array([[_ratio(cells[name], heads[name], place) for name in cells] for place, cells, heads in rows])
    if len(pairs) < MIN_PAIRS:
        raise EdgesortError(f"{path}: has {len(pairs)} pairs, and the network needs {MIN_PAIRS} or more")
    if not np.ptp(pairs, axis=0).all():
        raise EdgesortError(f"{path}: one of the two ratios is the same in every row, so there is nothing to fit")
    return pairs


def _ratio(cell: str, heading: str, place: str) -> float:
    """A ratio has no thousands, so a comma can only be a decimal one."""
    text = "".join(unicodedata.normalize("NFKC", cell).split())
    percent = bool(re.search("%|\uff05|percent|pct", text + heading, re.IGNORECASE))
    try:
        value = float(text.strip("%").replace(",", ".")) / (100 if percent else 1)
    except ValueError:
        raise EdgesortError(f"{place}: {cell!r} under {heading!r} is not a number") from None
    if not 0 <= value <= 1:
        raise EdgesortError(
            f"{place}: {cell!r} under {heading!r} is not a ratio from 0 to 1; mark percentages with % in the heading"
        )
    return round(value, 12)  # so that 0.7% and 0.007 are the same number


def fit_curve(pairs: Doubles) -> list[Doubles]:
    """The weights and biases of both layers, for ratios as they are."""
    middle, spread = pairs.mean(0), pairs.std(0) + 1e-9
    x, y = torch.from_numpy((pairs - middle) / spread).split(1, 1)
    network = min((_descend(x, y, seed) for seed in range(STARTS)), key=lambda each: _loss(each, x, y).item())
    w1, b1, w2, b2 = (each.detach().numpy() for each in network.parameters())
    return [w1.T / spread[0], b1 - w1[:, 0] * middle[0] / spread[0], w2.T * spread[1], b2 * spread[1] + middle[1]]


def _loss(network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return (network(x) - y).square().mean() + PENALTY * sum(each.square().sum() for each in network.parameters())


def _descend(x: Tensor, y: Tensor, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(1, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1)).double()
    optimiser = torch.optim.LBFGS(network.parameters(), max_iter=80, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = _loss(network, x, y)
        value.backward()
        return value.detach()

    optimiser.step(loss)
    return network


def curve_graph(pairs: Doubles) -> bytes:
    """Fit, and export. Outside the defect ratios that were seen, the graph gives the nearest one's rot."""
    graph = onnx.parser.parse_model(
        f"""<ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>
        rot (float[batch, 1] defect_ratio) => (float[batch, 1] rot_ratio) <float none = {{0}}, float all = {{1}}> {{
            seen = Clip(defect_ratio, least, most)
            sums = Gemm(seen, w1, b1)
            hidden = Tanh(sums)
            rot = Gemm(hidden, w2, b2)
            rot_ratio = Clip(rot, none, all)
        }}"""
    )
    values = [*fit_curve(pairs), pairs[:, 0].min(), pairs[:, 0].max()]
    for name, value in zip(("w1", "b1", "w2", "b2", "least", "most"), values, strict=True):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
    return graph.SerializeToString()


def _predict(graph: bytes, pairs: Doubles) -> Doubles:
    return run_session(open_session(graph), {"defect_ratio": pairs[:, :1].astype(np.float32)})[0][:, 0]


def _figures(rot: Doubles, predicted: Doubles) -> str:
    residuals = rot - predicted
    return (
        f"R² {1 - np.mean(residuals**2) / rot.var():.4f}; residuals from {residuals.min():+.4f} to "
        f"{residuals.max():+.4f}, root mean square {np.sqrt(np.mean(residuals**2)):.4f}"
    )


def train_rot(path: Path, out: Path, base: str, limits: list[float] | None) -> None:
    check_out(out)
    source = load_pack(base)
    if not (defects := source.manifest.defects):
        raise EdgesortError(f"--pack {base}: does not measure defects; `mango` does")
    values = source.manifest.model_dump(exclude={"graphs"})
    values["defects"]["rot"] = {"limits": limits}
    manifest = validated(Manifest, values, "--limit")
    pairs = read_pairs(path)
    pairs = pairs[np.lexsort(pairs.T[::-1])]  # so that each fold spans the range, and the rows' order can't matter
    graph = curve_graph(pairs)
    fitted, unseen = _predict(graph, pairs), np.zeros(len(pairs))
    for fold in range(FOLDS):
        held_out = np.arange(len(pairs)) % FOLDS == fold
        unseen[held_out] = _predict(curve_graph(pairs[~held_out]), pairs[held_out])

    more = {defects.graph: (source.folder / defects.graph).read_bytes(), Rot().graph: graph}
    made_by = f"The pack `{source.name}`, with a rot model made by `edgesort train mango-rot` from {len(pairs)} pairs."
    if (card := source.folder / CARD).is_file():
        more["BASE.md"] = card.read_bytes()
        made_by += " That pack's card, with its credits, is in BASE.md."
    table = np.c_[pairs, fitted, pairs[:, 1] - fitted, pairs[:, 1] - unseen]
    rows = ["defect_ratio,rot_ratio,predicted,residual,held_out_residual"]
    rows += [",".join(f"{value:.6f}" for value in row) for row in table]
    more[RESIDUALS] = "\n".join([*rows, ""]).encode()
    figures = (
        f"- On the {len(pairs)} pairs that it was fitted to: {_figures(pairs[:, 1], fitted)}.\n"
        f"- On pairs held out, in {FOLDS} folds: {_figures(pairs[:, 1], unseen)}.\n"
        f"- It knows defect ratios from {pairs[0, 0]:g} to {pairs[-1, 0]:g}, and is flat outside them.\n"
        f"- Each pair's residual is in {RESIDUALS}."
    )
    reference = read_model(source.folder / source.manifest.graphs.reference)
    finish_pack(out, manifest, reference, made_by, [], files=more, score=lambda _: figures)
