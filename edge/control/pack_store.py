"""The packs that were rolled out to a unit. One is kept only once it is whole, built and gated."""

import hashlib
import http.client
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import EdgesortError
from ..files import sync
from ..packs.pack import load_pack
from .archive import MAX_ARCHIVE_BYTES, unpack

SILENCE_S = 30
FETCH_S = 3600
BUILD_S = 7200


class PackStore:
    def __init__(self, folder: Path, backend: str, cancelled: threading.Event) -> None:
        self._folder, self._backend, self._cancelled = folder.absolute(), backend, cancelled

    def fetch(self, url: str, sha256: str, tell: Callable[[str], None]) -> Path:
        """Returns the pack's folder."""
        place = self._folder / sha256
        if not place.exists():
            self._folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._folder, prefix="incoming-") as scratch:
                tell("fetching")
                self._download(url, sha256, archive := Path(scratch, "pack.zip"))
                pack = unpack(archive, whole := Path(scratch, "whole"))
                archive.unlink()
                load_pack(pack)
                tell("building")
                self.build(pack)
                for path in (*whole.rglob("*"), whole):
                    sync(path)
                whole.rename(place)
                sync(self._folder)
        return next(place.iterdir())

    def build(self, pack: Path) -> None:
        """In a process of its own, which gives way to the line for time and for memory."""
        command = [sys.executable, "-m", "edge", "build", str(pack), "--backend", self._backend]
        deadline_s = time.monotonic() + BUILD_S
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, cwd=self._folder
        ) as child:
            try:
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
                    Path(f"/proc/{child.pid}/oom_score_adj").write_text("1000")
                while child.returncode is None:
                    self._check(deadline_s, "the build")
                    with suppress(subprocess.TimeoutExpired):
                        said = child.communicate(timeout=0.2)[1]
            finally:
                child.kill()
        if child.returncode:
            lines = said.decode(errors="replace").strip().splitlines() or [f"exit status {child.returncode}"]
            raise EdgesortError(f"the build failed: {lines[-1].removeprefix('Error: ')[:1000]}")

    def holds(self, pack: str) -> bool:
        return Path(pack).parent.parent == self._folder

    def keep_only(self, *packs: str | None) -> None:
        kept = {Path(pack).parent for pack in packs if pack}
        for place in set(self._folder.glob("*")) - kept:
            with suppress(OSError):  # renamed first, so that a power cut leaves no half pack under its hash
                shutil.rmtree(place.rename(place.with_name(f"outgoing-{time.time_ns()}")))

    def _check(self, deadline_s: float, what: str) -> None:
        if self._cancelled.is_set():
            raise EdgesortError(f"{what} was called off")
        if time.monotonic() > deadline_s:
            raise EdgesortError(f"{what} took too long")

    def _download(self, url: str, sha256: str, path: Path) -> None:
        """Messages leave the URL out, since it may hold a token."""
        opener = urllib.request.OpenerDirector()  # the stock one would follow a redirect to FTP
        for kind in ("Proxy", "HTTP", "HTTPS", "HTTPRedirect", "HTTPDefaultError", "Unknown"):
            opener.add_handler(getattr(urllib.request, f"{kind}Handler")())
        opener.add_handler(urllib.request.HTTPErrorProcessor())
        digest, deadline_s = hashlib.sha256(), time.monotonic() + FETCH_S
        try:
            with opener.open(url, timeout=SILENCE_S) as response, path.open("wb") as file:
                stated = response.length or 0
                while data := response.read1(1 << 18):
                    if max(stated, file.tell() + len(data)) > MAX_ARCHIVE_BYTES:
                        raise EdgesortError(f"the archive is larger than {MAX_ARCHIVE_BYTES // 10**6} MB")
                    self._check(deadline_s, "the download")
                    digest.update(data)
                    file.write(data)
        except OSError as error:
            raise EdgesortError(f"the download failed: {error}") from error
        except (http.client.HTTPException, ValueError) as error:
            raise EdgesortError(f"the download failed: {type(error).__name__}") from error
        if digest.hexdigest() != sha256:
            raise EdgesortError(f"the download's SHA-256 is {digest.hexdigest()}, not the one in the command")
