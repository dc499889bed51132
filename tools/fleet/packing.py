"""Making the archive that units fetch."""

import hashlib
import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from edge.control.archive import MAX_ARCHIVE_BYTES, unpack
from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import list_images
from edge.packs import store
from edge.packs.pack import MANIFEST, Pack
from edge.packs.samples import SAMPLE


def write_archive(pack: Pack, path: Path) -> str:
    """Returns its SHA-256, which is the same whenever the pack is. What each unit builds for itself is left out."""
    if not (check := store.check_images(pack)):
        raise EdgesortError(
            f"{pack.name} keeps no images to gate it on; run `{store.build_command(pack)} --images DIR`"
        )
    built = set(pack.manifest.graphs.built.values()) - pack.manifest.graphs.built.keys()
    manifest = pack.manifest.with_built({}).model_dump(exclude_none=True)
    files = {MANIFEST: tomli_w.dumps(manifest).encode()}
    for graph in (*pack.folder.glob("*.onnx"), *pack.folder.glob(SAMPLE)):
        if graph.name not in built:
            files[graph.name] = graph.read_bytes()
    for image in list_images(check, recursive=True):
        files[f"{store.CHECK}/{image.relative_to(check)}"] = image.read_bytes()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        for name in sorted(files):
            zipped.writestr(zipfile.ZipInfo(f"{pack.name}/{name}"), files[name], zipfile.ZIP_DEFLATED)
    if len(data := buffer.getvalue()) > MAX_ARCHIVE_BYTES:
        raise EdgesortError(f"{pack.name} is larger than the {MAX_ARCHIVE_BYTES // 10**6} MB that a unit fetches")
    with TemporaryDirectory() as scratch:  # better to hear of a refusal here than from the canary
        unpack(buffer, Path(scratch))
    write_atomically(path, data)
    return hashlib.sha256(data).hexdigest()
