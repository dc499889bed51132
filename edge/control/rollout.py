"""Changing a running line's pack. The choice is saved last, so a power cut before that starts on the old one."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import Cause, Conflict, EdgesortError
from ..journal.messages import About
from ..line.inspector import Inspector
from ..line.line import Line
from .actions import RollBack, RollOut, SwitchPack
from .answer import Answer
from .changeover import Changeover
from .overrides import PackOverride
from .shadow import Shadow
from .trial import PaceTrial

if TYPE_CHECKING:
    from .pack_store import PackStore

WATCH_EVERY_S = 0.05
RETIRE_S = 2.0
WENT_BACK_ALARM_S = 60
LIVE_TRIAL_S = 10  # at most: by then its decisions are known, and only its pace is in question
BY = "mqtt"  # the only way in that changes packs


class Rollout:
    def __init__(self, line: Line, home: Path | None, changeover: Changeover) -> None:
        """Packs that are fetched are kept under `home`. A change of pack is to the recipe in force."""
        self._line, self._home, self._changeover, self._overrides = line, home, changeover, changeover.overrides
        self._name = ""  # of the pack in use, but for one on trial, as of the latest job
        self._on_trial = False
        self._in_shadow: str | None = None
        self._cancelled = threading.Event()
        self._job: threading.Thread | None = None

    def about(self) -> About:
        now = self._changeover.now
        inspector = now.inspector
        about = About(
            recipe=self._changeover.recipe_name,
            pack=inspector.pack.name,
            pack_sha256=now.sha256,
            backend=inspector.task.backend,
            min_score=inspector.min_score,
            on_trial=self._on_trial,
        )
        if name := self._in_shadow:
            about["shadow_pack"] = name
        return about

    def recover(self, failure: EdgesortError) -> None:
        """The chosen pack did not load at the start."""
        self._line.report("pack", f"went back to {self._line.inspector.pack.name}: {failure}")
        if self._home and self._store().holds(self._chosen.pack):  # an upgrade may have outdated its engine
            self._begin(self._rebuild, Answer(None))

    def refuse_if_busy(self) -> None:
        if self._job:
            raise Conflict(Cause("busy", "another pack is on its way or on trial; wait for it, or send roll-back"))

    def obey(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> None:
        if not isinstance(action, RollBack):
            self.refuse_if_busy()
        elif self._job:
            name = self._name
            self.close()
            if self._job or name == self._name:
                return answer("done", "the change of pack was called off")
        self._overrides.save(unanswered=answer.id)
        self._begin(partial(self._change, action), answer)

    def close(self) -> None:
        self._cancelled.set()
        if job := self._job:
            job.join(2 * RETIRE_S + 1)

    @property
    def _chosen(self) -> PackOverride:
        return self._overrides.of(self._changeover.now.recipe)

    def _store(self) -> "PackStore":
        from .pack_store import PackStore

        assert self._home
        return PackStore(self._home / "packs", self._line.settings.product.backend, self._cancelled)

    def _begin(self, work: Callable[[Answer], str], answer: Answer) -> None:
        def job() -> None:
            try:
                message = work(answer)
            finally:
                with suppress(OSError):
                    self._overrides.save(unanswered=None)
                packs = self._overrides.now.packs.values()
                self._store().keep_only(
                    self._name, *(each.pack for each in packs), *(each.previous_pack for each in packs)
                )
                self._job = None  # before the answer, which the next command may follow at once
            answer("done", message)

        self._name, self._cancelled = self._changeover.now.pack, threading.Event()
        self._job = threading.Thread(target=answer.attempt, args=[job], name="rollout", daemon=True)
        self._job.start()

    def _rebuild(self, answer: Answer) -> str:
        self._store().build(Path(self._chosen.pack))
        return self._adopt(self._chosen.pack, 0, answer)

    def _change(self, action: RollOut | SwitchPack | RollBack, answer: Answer) -> str:
        if isinstance(action, RollBack):
            if not (previous := self._chosen.previous_pack):
                raise EdgesortError("there is no earlier pack to go back to")
            return self._adopt(previous, 0, answer)
        if isinstance(action, SwitchPack):
            return self._adopt(action.pack, action.trial_s, answer)
        folder = self._store().fetch(action.url, action.sha256, partial(answer, "working"))
        if str(folder) == self._name == self._chosen.pack:
            return f"already sorting with {folder.name}"
        return self._adopt(str(folder), action.trial_s, answer)

    def _adopt(self, name: str, trial_s: float, answer: Answer) -> str:
        line, changeover = self._line, self._changeover
        before = changeover.now
        after = changeover.load(before.recipe, name)
        old, new = before.inspector, after.inspector
        found = f"; {self._compare(old, new, trial_s, answer)}" if trial_s else ""
        changeover.use(after, BY)
        try:
            if trial_s:
                trial = PaceTrial(live_s := min(trial_s, LIVE_TRIAL_S), line.stats)
                answer("working", f"{new.pack.name} is on trial for {live_s:g} s of sorting{found}")
                self._watch(trial, lambda: trial.passed)
            self._check_wanted()
            previous = self._chosen.previous_pack if name == self._name else self._name
            self._overrides.save_for(before.recipe, {"pack": name, "previous_pack": previous}, unanswered=None)
        except (EdgesortError, OSError) as error:
            changeover.use(before, BY)
            line.retire(new)
            raise self._alarm(f"went back from {new.pack.name} to {old.pack.name}: {error}") from error
        finally:
            self._on_trial = False
        self._name = name
        line.report("pack", None)
        line.report("rollout", None)
        line.retire(old)
        changed = f", whose min_score is {new.min_score:g}" if new.min_score != old.min_score else ""
        return f"sorting with {new.pack.name}{changed}"

    def _compare(self, old: Inspector, new: Inspector, trial_s: float, answer: Answer) -> str:
        """Run `new` in shadow while `old` decides. Returns what that showed, or closes `new` and raises."""
        shadow = Shadow(old, new, trial_s)

        def agreed() -> bool:
            if failure := shadow.failure:
                hint = "; if that is meant, as for another product, send it with --trial-s 0"
                raise EdgesortError(failure + hint * shadow.differs)
            return shadow.agreed

        self._on_trial, self._in_shadow = True, new.pack.name
        self._line.shadow(shadow.offer)
        try:
            answer("working", f"{new.pack.name} runs in shadow beside {old.pack.name} for {trial_s:g} s of sorting")
            self._watch(PaceTrial(trial_s, self._line.stats), agreed)
        except EdgesortError as error:
            self._on_trial = False
            if shadow.close(RETIRE_S):
                new.task.close()
            raise self._alarm(f"kept {old.pack.name}, and refused {new.pack.name} in shadow: {error}") from error
        finally:
            self._line.shadow(None)
            self._in_shadow = None
        shadow.close(RETIRE_S)
        return shadow.comparison.summary()

    def _watch(self, trial: PaceTrial, done: Callable[[], bool]) -> None:
        """Raises if the line suffers meanwhile."""
        line = self._line
        standing = set(line.alarms.active)
        while not self._cancelled.wait(WATCH_EVERY_S):
            standing &= line.alarms.active.keys()
            if failure := trial.failure(line.stats, line.alarms.active.keys() - standing):
                raise EdgesortError(failure)
            if done():
                break
        self._check_wanted()

    def _check_wanted(self) -> None:
        if self._cancelled.is_set():
            raise EdgesortError("the change was called off")

    def _alarm(self, message: str) -> EdgesortError:
        if not self._cancelled.is_set():  # whoever called it off needs no warning
            self._line.report("rollout", message, hold_s=WENT_BACK_ALARM_S)
        return EdgesortError(message)
