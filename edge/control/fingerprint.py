"""One hash of all that a pack decides by."""

import hashlib

from ..packs.pack import Pack
from ..packs.store import read_graph


def pack_sha256(pack: Pack) -> str:
    """Of its settings and of every graph that they name, wherever in them."""
    digest = hashlib.sha256(pack.manifest.model_dump_json(exclude_defaults=True).encode())
    for name in pack.manifest.graph_files:
        digest.update(hashlib.sha256(read_graph(pack, name)).digest())
    return digest.hexdigest()
