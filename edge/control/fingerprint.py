"""One hash of all that a pack decides by."""

import hashlib
from collections.abc import Iterator

from ..errors import EdgesortError
from ..packs.pack import Pack


def pack_sha256(pack: Pack) -> str:
    """Of its settings and of every graph that they name, wherever in them."""
    digest = hashlib.sha256(pack.manifest.model_dump_json(exclude_defaults=True).encode())
    for name in _graphs(pack.manifest.model_dump(exclude={"labels"})):
        try:
            digest.update(hashlib.sha256((pack.folder / name).read_bytes()).digest())
        except OSError as error:
            raise EdgesortError(f"{pack.folder / name}: {error.strerror}") from error
    return digest.hexdigest()


def _graphs(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for each in value.values():
            yield from _graphs(each)
    elif isinstance(value, str) and value.endswith(".onnx"):
        yield value
