"""A checkpoint: the end of the chain at some moment, signed, for an auditor to keep elsewhere."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from mcpolly.events.chain import Link
from mcpolly.events.refusals import Invalid
from mcpolly.events.signing import Signer, is_signed
from mcpolly.events.times import rfc3339


@dataclass(frozen=True)
class Checkpoint:
    log_id: str
    position: int
    hash: str
    time: str
    public_key: str
    signature: str

    @classmethod
    def of(cls, log_id: str, end: Link, signer: Signer) -> Self:
        facts = log_id, end.position, end.hash.hex(), rfc3339(end.time), signer.public_key
        return cls(*facts, signer.sign(cls(*facts, "").statement))

    @classmethod
    def read(cls, name: str, content: bytes) -> Self:
        try:
            checkpoint = cls(**json.loads(content))
            signed = is_signed(checkpoint.statement, checkpoint.signature, checkpoint.public_key)
        except ValueError, TypeError, RecursionError:
            raise Invalid(f"{name} is not a checkpoint, as `mcpolly checkpoint` prints.") from None
        if not signed:
            raise Invalid(f"The checkpoint {name} does not match its signature.")
        return checkpoint

    @property
    def statement(self) -> dict[str, Any]:
        fields = asdict(self)
        return {"checkpoint": {it: fields[it] for it in ("log_id", "position", "hash", "time")}}
