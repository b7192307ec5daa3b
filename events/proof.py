"""What has been proved of a log, as its events are checked in order."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from mcpolly.events.chain import SALT_BYTES, canonical
from mcpolly.events.checkpoint import Checkpoint
from mcpolly.events.erasure import TextErased

TEXT_REMOVED = "its text was removed, and no erasure event covers it"


class NotVerified(Exception):
    """The log or the file is not what was recorded."""


def _at(position: int, cause: str) -> NotVerified:
    return NotVerified(f"Position {position}: {cause}.")


@dataclass
class _Claims:
    """The events that name one erasure, which is still to come."""

    # The first and last position of each run of them.
    runs: array[int] = field(default_factory=lambda: array("q"))
    # The first position with each stream and type.
    kinds: dict[tuple[str, str], int] = field(default_factory=dict)

    def first_uncovered(self, erasure: TextErased) -> int | None:
        strays = [position for kind, position in self.kinds.items() if not erasure.takes(*kind)]
        for first, last in zip(self.runs[::2], self.runs[1::2], strict=True):
            if not erasure.spans(first, last):
                strays.append(
                    next(it for it in range(first, last + 1) if not erasure.spans(it, it))
                )
                break
        return min(strays, default=None)


class Chain:
    """The part of a log that has been found sound, from `after` to `position`."""

    def __init__(
        self, log_id: str, after: int, start: bytes, checkpoints: Sequence[Checkpoint] = ()
    ) -> None:
        self.log_id = log_id
        self.after = self.position = after
        self.hash = start
        self.public_key: str | None = None
        # Set for an export of a range, or with a filter.
        self.through: int | None = None
        self.is_filtered = False
        # The first event whose erasure is past `through`, and a hash of all their positions.
        self.erased_later: int | None = None
        self._later = sha256()
        self.withheld = self.erased = 0
        self._claims: dict[int, _Claims] = {}
        self._checkpoints = sorted(checkpoints, key=lambda it: -it.position)
        self._agreed = after
        for it in checkpoints:
            if it.log_id != log_id:
                raise NotVerified(f"The checkpoint is of another log, {it.log_id!r}.")
            if it.position < after:
                raise NotVerified(
                    f"The file starts after the checkpoint's position, {it.position}."
                )
        # The next position that needs more than its hash checked.
        self._due = 0
        self._meet_checkpoints()

    def fail(self, cause: str) -> NotVerified:
        return _at(self.position + 1, cause)

    def add(self, covered: dict[str, Any], digest: bytes, salt: bytes, text: bytes | None) -> int:
        """Raise unless this is the next event. Returns the length of its canonical facts."""
        if (found := covered["position"]) != self.position + 1:
            raise self.fail(f"the event is missing or out of place; found {found!r} instead")
        encoded = canonical(covered)
        if sha256(self.hash + encoded).digest() != digest:
            raise self.fail("the event does not match its hash")
        if text and (
            len(salt) != SALT_BYTES or sha256(salt + text).hexdigest() != covered["text_hash"]
        ):
            raise self.fail("the text does not match its hash")
        self.position, self.hash = found, digest
        if found == self._due:
            self._settle_claims(covered["type"], covered["data"])
            self._meet_checkpoints()
        return len(encoded)

    def claim_erased(self, stream: str, type_: str, erasure: object) -> None:
        """The next event has no text, and names the erasure that took it."""
        position = self.position + 1
        if type(erasure) is not int or erasure <= position:
            raise self.fail(TEXT_REMOVED)
        self.erased += 1
        if self.through and erasure > self.through:
            self.erased_later = self.erased_later or position
            self._later.update(b"%d %d\n" % (position, erasure))
            return
        claims = self._claims.get(erasure) or self._claims.setdefault(erasure, _Claims())
        if claims.runs and claims.runs[-1] == position - 1:
            claims.runs[-1] = position
        else:
            claims.runs.extend((position, position))
        claims.kinds.setdefault((stream, type_), position)
        self._due = min(self._due or erasure, erasure)

    def close(self, erased_later: str | None = None) -> None:
        """`erased_later` is the signed hash of the positions whose erasures are past the end."""
        if self._claims:
            raise _at(min(it.runs[0] for it in self._claims.values()), TEXT_REMOVED)
        if self.erased_later and erased_later != self._later.hexdigest():
            raise _at(self.erased_later, f"here or later, {TEXT_REMOVED}")
        if self._checkpoints:
            last = self._checkpoints[0].position
            raise self.fail(
                f"the event is missing; a checkpoint was made at position {last}. This log was "
                "cut short, or is a copy from before the checkpoint"
            )

    def _settle_claims(self, type_: str, data: object) -> None:
        if claims := self._claims.pop(self.position, None):
            is_erasure = type_ == TextErased.type
            erasure = TextErased(
                **(orjson.loads(canonical(data)) if is_erasure else {"ranges": []})
            )
            if stray := claims.first_uncovered(erasure):
                raise _at(stray, TEXT_REMOVED)

    def _meet_checkpoints(self) -> None:
        while self._checkpoints and self._checkpoints[-1].position == self.position:
            if self._checkpoints.pop().hash != self.hash.hex():
                raise _at(
                    self.position,
                    "its hash is not the checkpoint's, so history was rewritten or restored at or "
                    "before it"
                    + (f", and after position {self._agreed}" if self._agreed > self.after else ""),
                )
            self._agreed = self.position
        self._due = min((*self._claims, *(it.position for it in self._checkpoints[-1:])), default=0)
