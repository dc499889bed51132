from contextlib import ExitStack, closing
from functools import cache

import pytest

from edge.inference.runner import open_runner
from edge.packs.grader import Grader
from edge.packs.pack import load_pack


@pytest.fixture(scope="session")
def grader():
    """A pack's grader, by its name or folder."""
    with ExitStack() as stack:

        @cache
        def opened(name):
            pack = load_pack(name)
            return Grader(pack, stack.enter_context(closing(open_runner(pack, "cpu"))))

        yield opened
