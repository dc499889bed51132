"""The page has its words, in both languages."""

import ast
import re
from pathlib import Path
from typing import get_args

import edge
from edge.control.drift import CODES
from edge.journal.events import State
from edge.packs.grades import REASONS
from edge.web.app import STATIC
from edge.web.words import PageWords

RAISERS = {"report", "_report", "_fault", "Failed", "Trouble"}  # whose first argument is a code


def codes_in_source(raisers=RAISERS):
    for path in Path(edge.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and len(call.args) > 1:
                name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
                if name in raisers and isinstance(code := getattr(call.args[0], "value", None), str):
                    yield code


def words(language):
    return PageWords(language, tuple(path.name.partition(".")[0] for path in STATIC.glob("*.en.json"))).tables


def test_both_languages_have_every_word():
    english, chinese = words("en"), words("zh")
    for name, table in english.items():
        blanks = [
            {key: set(re.findall(r"\{\w+\}", text)) for key, text in each.items()} for each in (table, chinese[name])
        ]
        assert blanks[0] == blanks[1]
    used = {key for path in STATIC.glob("*.js") for key in re.findall(r'\b(?:t|big)\("(\w+)"', path.read_text())}
    assert used <= set(english["page"])
    assert set(english["reasons"]) >= set(REASONS) and set(english["states"]) >= set(get_args(State))


def test_no_alarm_lacks_a_title():
    codes, english = {*codes_in_source(), *CODES}, words("en")
    assert {"stalled", "camera", "journal_damaged", "rollout"} <= codes
    assert codes - english["alarms"].keys() == set()
    assert english["advice"].keys() <= english["alarms"].keys()


def test_no_cause_lacks_words():
    causes = set(codes_in_source({"Cause"}))
    assert "camera_silent" in causes and causes - words("en")["causes"].keys() == set()
