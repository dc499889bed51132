import ast
import json
from pathlib import Path

import pytest

import edge
from edge.control.drift import CODES
from edge.web.app import STATIC

RAISERS = {"report", "_report", "_fault", "Failed", "Trouble"}  # whose first argument is a code


def codes_in_source():
    for path in Path(edge.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and len(call.args) > 1:
                name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
                if name in RAISERS and isinstance(code := getattr(call.args[0], "value", None), str):
                    yield code


@pytest.mark.parametrize("language", ["en", "zh"])
def test_no_alarm_lacks_a_title(language):
    titles = json.loads((STATIC / f"{language}.json").read_bytes())["alarms"]
    codes = {*codes_in_source(), *CODES}
    assert {"stalled", "camera", "journal_damaged", "rollout"} <= codes
    assert codes - {code for code, title in titles.items() if title} == set()
