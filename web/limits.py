"""The limits on one request."""

from dataclasses import dataclass

from mcpolly.events.memory_budget import MIB

DEFAULT_MAX_BODY_MIB = 16


@dataclass(frozen=True)
class Limits:
    """The limits on counts grow with `max_body_mib`, and never fall below their defaults."""

    max_body_mib: int = DEFAULT_MAX_BODY_MIB

    @property
    def max_body_bytes(self) -> int:
        """The size of a body, both as sent and decompressed."""
        return self.max_body_mib * MIB

    @property
    def upload_pool_bytes(self) -> int:
        """The size of all bodies in flight together, as sent."""
        return self._scale(48 * MIB)

    def get_max_json_items(self, object_count: int) -> int:
        """Return the limit on array elements and object members in a body with that many objects.

        The parser releases the GIL after each object, and OTLP's many small ones are compacted.
        """
        return min(self._scale(200_000) + object_count, self._scale(500_000))

    @property
    def max_json_objects(self) -> int:
        """Objects in a body, apart from OTLP attributes."""
        return self._scale(100_000)

    @property
    def max_protobuf_items(self) -> int:
        """Nested messages and elements of repeated fields in a body."""
        return self._scale(1_000_000)

    @property
    def max_otlp_records(self) -> int:
        """Spans, log records or metrics in a body.

        The Collector sends a batch once it has 8,192, together with the rest of the request that
        filled it, so its batches can be twice that.
        """
        return self._scale(20_000)

    def _scale(self, default: int) -> int:
        return max(default, default * self.max_body_mib // DEFAULT_MAX_BODY_MIB)
