"""The key that signs commands."""

import base64
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge.errors import EdgesortError

MAX_KEY_BYTES = 10_000


def make_key(path: Path) -> Ed25519PrivateKey:
    """Only its owner can read the file, and an existing one is never replaced."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())
    return key


def read_key(path: Path) -> Ed25519PrivateKey:
    try:
        with path.open("rb") as file:
            key = serialization.load_pem_private_key(file.read(MAX_KEY_BYTES), password=None)
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}; give the key from `edgesort fleet keys` with --key") from error
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise EdgesortError(f"{path}: not an unencrypted Ed25519 private key; `edgesort fleet keys` makes one")
    return key


def public_text(key: Ed25519PrivateKey) -> str:
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()
