"""Changing a running line's pack. The choice is saved last, so a power cut before that starts on the old one."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import EdgesortError
from ..inference.pack import Pack, load_pack
from ..inference.store import read_reference
from ..line.inspector import Inspector
from ..line.line import Line
from ..telemetry.actions import RollBack, RollOut, SwitchPack
from ..telemetry.commands import Answer
from ..telemetry.messages import About
from .choices import Choices
from .trial import Trial

if TYPE_CHECKING:
    from .shelf import Shelf

WATCH_EVERY_S = 0.05
RETIRE_S = 2.0
WENT_BACK_ALARM_S = 60


def pack_sha256(pack: Pack) -> str:
    """Of the reference graph and the pack's settings, so it is the same wherever the pack was built."""
    settings = pack.manifest.model_dump_json(exclude={"graphs"}, exclude_defaults=True)
    return hashlib.sha256(read_reference(pack) + settings.encode()).hexdigest()


class Rollout:
    def __init__(self, line: Line, folder: Path, home: Path | None, choices: Choices) -> None:
        """Packs are named relative to `folder`, and those that are fetched are kept under `home`."""
        self._line, self._folder, self._home, self._choices = line, folder, home, choices
        self._name = line.settings.product.pack  # of the pack in use, unless one is on trial
        self._sha256 = pack_sha256(line.feed.inspector.pack)
        self._on_trial = False
        self._lock = threading.Lock()  # a threshold must not be set on an inspector that is on its way out
        self._cancelled = threading.Event()
        self._job: threading.Thread | None = None

    def about(self) -> About:
        inspector = self._line.feed.inspector
        return About(
            pack=inspector.pack.name,
            pack_sha256=self._sha256,
            backend=inspector.runner.backend,
            min_score=inspector.min_score,
            on_trial=self._on_trial,
        )

    def restore(self) -> None:
        """Before the line runs, take up the chosen pack or, failing that, the one before it."""
        chosen, failure = self._choices.now, None
        self.set_min_score(chosen.min_score)
        for name in filter(None, (chosen.pack, chosen.previous_pack)):
            try:
                if name != self._name:
                    self._switch(name)[0].runner.close()
                    self._name = name
                break
            except EdgesortError as error:
                failure = failure or error
        if failure:
            self._line.report("pack", f"went back to {self._line.feed.inspector.pack.name}: {failure}")
            if self._home and self._shelf().holds(chosen.pack):  # an upgrade may have outdated its engine
                self._begin(self._rebuild, Answer(None, lambda _: None))

    def set_min_score(self, min_score: float | None) -> None:
        with self._lock:
            settings = self._line.settings  # which a later pack takes its threshold from
            product = settings.product.model_copy(update={"min_score": min_score})
            self._line.settings = settings.model_copy(update={"product": product})
            self._apply_min_score()

    def obey(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> None:
        if self._job:
            if not isinstance(action, RollBack):
                raise EdgesortError("another pack is on its way or on trial; wait for it, or send roll-back")
            name = self._name
            self.close()
            if self._job or name == self._name:
                return answer("done", "the change of pack was called off")
        self._choices.save(unanswered=answer.id)
        self._begin(partial(self._change, action), answer)

    def close(self) -> None:
        self._cancelled.set()
        if job := self._job:
            job.join(RETIRE_S + 1)

    def _shelf(self) -> "Shelf":
        from .shelf import Shelf

        assert self._home
        return Shelf(self._home / "packs", self._line.settings.product.backend, self._cancelled)

    def _begin(self, work: Callable[[Answer], str], answer: Answer) -> None:
        def job() -> None:
            try:
                message = work(answer)
            finally:
                with suppress(OSError):
                    self._choices.save(unanswered=None)
                self._shelf().keep_only(self._choices.now.pack, self._choices.now.previous_pack, self._name)
                self._job = None  # before the answer, which the next command may follow at once
            answer("done", message)

        self._cancelled = threading.Event()
        self._job = threading.Thread(target=answer.attempt, args=[job], name="rollout", daemon=True)
        self._job.start()

    def _rebuild(self, answer: Answer) -> str:
        self._shelf().build(Path(self._choices.now.pack))
        return self._adopt(self._choices.now.pack, 0, answer)

    def _change(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> str:
        if isinstance(action, RollBack):
            if not (previous := self._choices.now.previous_pack):
                raise EdgesortError("there is no earlier pack to go back to")
            return self._adopt(previous, 0, answer)
        if isinstance(action, SwitchPack):
            return self._adopt(action.pack, action.trial_s, answer)
        folder = self._shelf().fetch(action.url, action.sha256, partial(answer, "working"))
        if str(folder) == self._name == self._choices.now.pack:
            return f"already sorting with {folder.name}"
        return self._adopt(str(folder), action.trial_s, answer)

    def _adopt(self, name: str, trial_s: float, answer: Answer) -> str:
        line = self._line
        trial, standing = Trial(trial_s, line.reporter.stats), set(line.alarms.active)
        old, old_sha256 = self._switch(name)
        new, self._on_trial = line.feed.inspector, not trial.passed
        try:
            if self._on_trial:
                answer("working", f"{new.pack.name} is on trial for {trial_s:g} s of sorting")
            while not trial.passed and not self._cancelled.wait(WATCH_EVERY_S):
                standing &= line.alarms.active.keys()
                if failure := trial.failure(line.reporter.stats, line.alarms.active.keys() - standing):
                    raise EdgesortError(failure)
            if self._cancelled.is_set():
                raise EdgesortError("the change was called off")
            previous = self._choices.now.previous_pack if name == self._name else self._name
            self._choices.save(pack=name, previous_pack=previous, unanswered=None)
        except (EdgesortError, OSError) as error:
            with self._lock:
                line.feed.inspector, self._sha256 = old, old_sha256
                self._apply_min_score()
            message = f"went back from {new.pack.name} to {old.pack.name}: {error}"
            line.report("rollout", message, hold_s=WENT_BACK_ALARM_S)
            self._retire(new)
            raise EdgesortError(message) from error
        finally:
            self._on_trial = False
        self._name = name
        line.report("pack", None)
        self._retire(old)
        return f"sorting with {new.pack.name}"

    def _switch(self, name: str) -> tuple[Inspector, str]:
        """Returns what it replaces."""
        pack = load_pack(name, self._folder)
        sha256 = pack_sha256(pack)
        with self._lock:
            before = self._line.switch_pack(pack), self._sha256
            self._sha256 = sha256
        return before

    def _apply_min_score(self) -> None:
        chosen = self._line.settings.product.min_score
        self._line.set_min_score(self._line.feed.inspector.pack.manifest.min_score if chosen is None else chosen)

    def _retire(self, inspector: Inspector) -> None:
        """Close its runner once the view that may be using it is done. A hung one can't be closed."""
        feed, deadline_s = self._line.feed, time.monotonic() + RETIRE_S
        busy_s = feed.busy_since_s
        while busy_s is not None and feed.busy_since_s == busy_s:
            if time.monotonic() > deadline_s:
                return
            time.sleep(0.005)
        inspector.runner.close()
