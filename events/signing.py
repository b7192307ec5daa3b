"""The Ed25519 key that signs exports and checkpoints. It is a file beside the database."""

from contextlib import suppress
from pathlib import Path

import structlog
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mcpolly.events.chain import canonical
from mcpolly.events.private_files import own_as, private_file
from mcpolly.events.refusals import Unavailable


def key_path(database: Path) -> Path:
    return database.with_name(f"{database.name}.signing-key")


class Signer:
    def __init__(self, database: Path) -> None:
        path = key_path(database)
        try:
            if is_new := not path.exists():
                _create(path)
                own_as(database, path)
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except (OSError, TypeError, ValueError) as error:
            raise Unavailable(f"The signing key {path} cannot be used: {error}") from error
        if not isinstance(key, Ed25519PrivateKey):
            raise Unavailable(f"The signing key {path} is not an Ed25519 key.")
        self._key = key
        self.public_key = key.public_key().public_bytes_raw().hex()
        if is_new:
            structlog.get_logger().warning(
                "made a new signing key: auditors need its public key",
                file=str(path),
                public_key=self.public_key,
            )

    def sign(self, statement: object) -> str:
        return self._key.sign(canonical(statement)).hex()


def is_signed(statement: object, signature: str, public_key: str) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
        key.verify(bytes.fromhex(signature), canonical(statement))
    except InvalidSignature:
        return False
    return True


def _create(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # If two processes get here at once, the first one's key stands.
    with suppress(FileExistsError), private_file(path, replace=False) as file:
        file.write(pem)
