"""The error that users are shown without a traceback."""


class EdgesortError(Exception):
    """Something that the user can put right. The message names the place, the cause and the fix."""
