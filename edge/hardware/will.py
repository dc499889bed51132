"""Text that the pulse process adds to a file if the line's process is killed. Standard library only."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

HEAD = struct.Struct("QQ")  # where the text starts and ends. Written last, so that a kill leaves the old text whole


class Will(NamedTuple):
    path: Path
    fd: int  # of a nameless file that both processes have open

    def change(self, *, drop: int = 0, add: bytes = b"") -> None:
        """Drop so many bytes from the text's start, and add to its end."""
        start, end = self._span()
        start += drop
        if start - HEAD.size > 4 * (end - start + len(add)):  # back to the front, so that the file stays small
            add, start, end = os.pread(self.fd, end - start, start) + add, HEAD.size, HEAD.size
        while add:
            written = os.pwrite(self.fd, add, end)
            add, end = add[written:], end + written
        os.pwrite(self.fd, HEAD.pack(start, end), 0)

    def carry_out(self) -> None:
        start, end = self._span()
        if start < end:
            with self.path.open("ab") as file:
                file.write(os.pread(self.fd, end - start, start))

    def _span(self) -> tuple[int, int]:
        start, end = HEAD.unpack(os.pread(self.fd, HEAD.size, 0).ljust(HEAD.size, b"\0"))
        return max(start, HEAD.size), max(end, HEAD.size)
