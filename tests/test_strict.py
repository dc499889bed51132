"""Settings as people type and paste them: each slip is refused with its fix."""

import pytest

from edge.errors import EdgesortError
from edge.strict import Table, read_toml, suggest, validated


class Jet(Table):
    takes: list[str] = []


class Sample(Table):
    name: str = ""
    scale: float = 1
    on: bool = False
    jet: list[Jet] = []


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("name = \u201cline\u201d", "line 2, column 8); that is a left double quotation mark"),
        ('name\u00a0= "line"', "that is a no-break space"),
        ('[[jet]]\ntakes = ["好"\uff0c"坏"]', "that is a fullwidth comma"),
        ("scale = 0,25", "a decimal point and no unit"),
        ("scale = 0.25mm", "a decimal point and no unit"),
        ("name = 花生", "put text in quotes"),
        ("[[jet]]\ntakes = [bad]", "put text in quotes"),
        ("on = True", "true and false in small letters"),
        ('scale = "0.25"', "scale: Input should be a valid number, without quotes"),
        ('[jet]\ntakes = ["bad"]', "jet: Input should be a valid list; write [[jet]]"),
        ('[[jet]]\ntakes = "bad"', "jet[1].takes: Input should be a valid list, in [square brackets]"),
        ('name = "line', "not valid TOML"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_slip_is_refused_with_its_fix(tmp_path, text, fix, newline):
    (path := tmp_path / "line.toml").write_text(f"# mine\n{text}", encoding="utf-8-sig", newline=newline)
    with pytest.raises(EdgesortError) as caught:
        validated(Sample, read_toml(path), path)
    assert fix in str(caught.value)


def test_a_name_that_only_looks_right_is_spelt_out():
    assert suggest("ab\u00eem\u00e9", ["sain", "abi\u0302me\u0301"]).endswith('is written "abi\\u0302me\\u0301"')
    assert suggest("sian", ["sain", "abi\u0302me\u0301"]) == "did you mean 'sain'?"
