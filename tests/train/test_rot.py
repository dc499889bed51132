"""`edgesort train mango-rot`, on pairs that are drawn from a curve: they say nothing about real mangoes."""

import re

import numpy as np
import pytest
from edge_tools.train.produce.rot import read_pairs

from edge.errors import EdgesortError
from edge.packs.pack import load_pack
from edge.packs.tasks import open_task
from tests.engines.produce import drawn_mango, patch_share


def curve(defects):
    return 0.6 / (1 + np.exp(-30 * (defects - 0.1)))


PAIRS = [(round(defects, 3), round(curve(defects), 3)) for defects in np.linspace(0, 0.2, 21).tolist()]
CLEAN = "defect_ratio,rot_ratio\n" + "".join(f"{defects},{rot}\n" for defects, rot in PAIRS)


def written(folder, text, encoding="utf-8"):
    (folder / "pairs.csv").write_bytes(text.encode(encoding))
    return folder / "pairs.csv"


def test_the_new_pack_predicts_rot_and_grades_by_it(edgesort, tmp_path):
    out = tmp_path / "rot"
    result = edgesort("train", "mango-rot", written(tmp_path, CLEAN), "--out", out, "--limit", 0.1, "--limit", 0.4)
    fitted, held_out = map(float, re.findall(r"R² ([\d.]+)", result.stdout))
    assert fitted > 0.999 and 0.99 < held_out <= fitted
    residuals = np.loadtxt(out / "residuals.csv", delimiter=",", skiprows=1)
    assert residuals[:, 1] - residuals[:, 2] == pytest.approx(residuals[:, 3], abs=2e-6)
    task = open_task(load_pack(out), "cpu")
    for patch_px, label in ((12, "clean"), (34, "marked"), (70, "blemished")):
        [item] = task.grade(drawn_mango(patch_px=patch_px)).items
        assert item.label == label
        assert item.measures["rot_ratio"] == pytest.approx(curve(min(0.2, patch_share(patch_px))), abs=0.04)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",\r\n",
        "Trial 3, March\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Fruit\tRot (%)\tDefect (%)\n"
        + "".join(f"x\t{100 * rot:.1f}\t{100 * defects:.1f}\n" for defects, rot in PAIRS),
        "defect,rot\n" + "".join(f'"{100 * defects:.1f} %","{rot:.1%}"\n'.replace(".", ",") for defects, rot in PAIRS),
    ],
)
def test_pairs_as_spreadsheets_save_them(text, tmp_path):
    assert read_pairs(written(tmp_path, text)).tolist() == [list(pair) for pair in PAIRS]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "12,40\n", "line 23: '12' under 'defect_ratio' is not a ratio"),
        (CLEAN + "0,1,0,4\n", "line 23: more cells than headings"),
        (CLEAN + "0.1,\n", "line 23: nothing under 'rot_ratio'"),
        (CLEAN + "0.1,n/a\n", "'n/a' under 'rot_ratio' is not a number"),
        ("fruit,defect,rot\nMean,0.1,0.2\n", "the row 'Mean' sums up the others"),
        ("defect_area,defect_ratio,rot\n", "more than one heading starts with 'defect'"),
        (CLEAN.split("\n", 1)[1], "found no header row"),
        (CLEAN[:60], "the network needs 15 or more"),
        ("defect,rot\n" + "0.1,0.2\n" * 20, "nothing to fit"),
    ],
)
def test_doubtful_pairs_are_refused_with_the_cause(text, cause, tmp_path):
    with pytest.raises(EdgesortError, match=cause):
        read_pairs(written(tmp_path, text))


def test_bad_options_and_encodings_write_nothing(edgesort, tmp_path):
    train = ("train", "mango-rot", written(tmp_path, CLEAN, "utf-16"), "--out", tmp_path / "rot")
    assert "CSV UTF-8" in edgesort(*train).output
    assert "3 labels need 2 limits" in edgesort(*train, "--limit", 0.1).output
    assert "does not measure defects" in edgesort(*train, "--pack", "banana").output
    assert not (tmp_path / "rot").exists()
