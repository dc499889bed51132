import logging
from types import SimpleNamespace

from edge import progress


def test_without_a_terminal_long_work_is_logged_now_and_then(monkeypatch, caplog):
    now = SimpleNamespace(s=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now.s))
    with caplog.at_level(logging.INFO):
        for _ in progress.track(range(70), "Training"):
            now.s += 1
    assert caplog.messages == ["Training: 30 of 70", "Training: 60 of 70"]
