"""Vectors as the database takes them."""

import math
from array import array
from collections.abc import Iterable, Sequence


def blend(weighted: Iterable[tuple[float, Sequence[float]]]) -> bytes:
    """A weighted sum, of length 1, as 32-bit floats. Zeros pad it to whole bytes of signs."""
    scaled = [[weight * it for it in vector] for weight, vector in weighted]
    total = list(map(sum, zip(*scaled, strict=True)))
    length = math.hypot(*total)
    if not 0 < length < math.inf:
        raise ValueError("a vector has no direction")
    return array("f", [it / length for it in total] + [0.0] * (-len(total) % 8)).tobytes()
