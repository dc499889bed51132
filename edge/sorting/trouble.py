"""Something that the line has found wrong with itself."""

from typing import NamedTuple

from ..errors import Cause


class Trouble(NamedTuple):
    code: str  # of the alarm
    message: Cause  # the cause and the remedy, in an operator's words
    fault: bool = True  # the line can't vouch for its work
