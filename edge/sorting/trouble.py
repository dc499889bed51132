"""Something that the line has found wrong with itself."""

from typing import NamedTuple

from ..errors import Cause

AGAIN = "then pause and resume the line"  # ends the remedy of a fault that an empty belt can't clear


class Trouble(NamedTuple):
    code: str  # of the alarm
    message: Cause  # the cause and the remedy, in an operator's words
    fault: bool = True  # the line can't vouch for its work
