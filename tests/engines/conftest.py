from contextlib import ExitStack, closing
from functools import cache

import pytest

from edge.packs.pack import load_pack
from edge.packs.tasks import open_task


@pytest.fixture(scope="session")
def grader():
    """A pack's grader, by its name or folder."""
    with ExitStack() as stack:

        @cache
        def opened(name):
            pack = load_pack(name)
            return stack.enter_context(closing(open_task(pack, "cpu")))

        yield opened
