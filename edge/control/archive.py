"""A pack as a zip file: its settings, ONNX graphs, sample and check images, and nothing that could run."""

import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path
from typing import IO

from ..errors import EdgesortError
from ..packs.pack import MANIFEST
from ..packs.samples import SAMPLE
from ..packs.store import CHECK

MAX_ARCHIVE_BYTES = 256_000_000
MAX_UNPACKED_BYTES = 512_000_000
MAX_FILES = 5000
NAME = r"[^/\\.\x00-\x1f][^/\\\x00-\x1f]{0,199}"  # not hidden, so never `..`
MEMBER = re.compile(
    rf"(?P<pack>{NAME})/({re.escape(MANIFEST)}|{re.escape(SAMPLE)}|{NAME}\.onnx|{CHECK}/({NAME}/)?{NAME}\.(png|jpg|jpeg))",
)


def unpack(archive: Path | IO[bytes], folder: Path) -> Path:
    """Returns the pack's folder, which is made in `folder`. Nothing is written unless every name is acceptable."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.is_dir()]
            name = _pack_name(members)
            for member in members:
                path = folder / member.filename
                path.parent.mkdir(parents=True, exist_ok=True)
                with zipped.open(member) as source, path.open("xb") as target:  # reads no more than the stated size
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, FileExistsError) as error:
        raise EdgesortError(f"not a usable zip file: {error}") from error
    return folder / name


def _pack_name(members: list[zipfile.ZipInfo]) -> str:
    if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise EdgesortError(f"the archive holds more than {MAX_FILES} files or {MAX_UNPACKED_BYTES // 10**6} MB")
    names = set()
    for member in members:
        match = MEMBER.fullmatch(member.filename)
        if not match or stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise EdgesortError(
                f"the archive holds {member.filename[:200]!r}; only one folder with {MANIFEST}, {SAMPLE}, ONNX "
                f"graphs and {CHECK}/ images is taken, as `edgesort fleet pack` makes it"
            )
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others inflate without a bound
            raise EdgesortError(f"{member.filename!r} is compressed by a method other than deflate")
        names.add(match["pack"])
    if len(names) != 1 or f"{min(names)}/{MANIFEST}" not in [member.filename for member in members]:
        raise EdgesortError(f"the archive must hold one folder, with a {MANIFEST} in it")
    return min(names)
