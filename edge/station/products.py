"""The packs that a station offers."""

import gc
import logging
from contextlib import ExitStack, closing
from pathlib import Path

from ..errors import EdgesortError
from ..packs.pack import bundled_packs, load_pack
from ..packs.task import Task
from ..packs.tasks import open_task
from ..packs.trays import TrayTask
from .settings import StationSettings

log = logging.getLogger(__name__)

DRAWN = "demo"  # nobody trades in it, so it comes last


def open_tasks(settings: StationSettings, folder: Path, stack: ExitStack) -> dict[str, Task]:
    """By product, all loaded now so that the first photo is as quick as the rest. `stack` closes them."""
    tasks: dict[str, Task] = {}
    for name in settings.packs or bundled_packs().values():
        try:
            pack = load_pack(name, folder)
            if pack.name in tasks:
                raise EdgesortError(f"packs: two are called {pack.name!r}; rename one's folder")
            task = stack.enter_context(closing(open_task(pack, settings.backend)))
            if isinstance(task, TrayTask):
                _ = task.recogniser
            tasks[pack.name] = task
        except EdgesortError as error:
            if settings.packs:
                raise
            log.warning("%s is left out: %s", Path(name).name, error)  # on a Jetson, until its engine is built
    if not tasks:
        raise EdgesortError("no bundled pack can run here; build one as said above")
    # A steak's outlines are enough small lists to set off a full collection, which would walk all that has been loaded.
    gc.freeze()
    stack.callback(gc.unfreeze)
    if settings.packs:
        return tasks
    return dict(sorted(tasks.items(), key=lambda each: (each[0] == DRAWN, not each[1].pack.manifest.hand_fed)))
