"""A unified diff, in a time that grows no faster than the number of lines."""

from difflib import Match, SequenceMatcher
from itertools import accumulate

# Ordinary text takes a few. Lines that repeat can take steps by the cube of their number.
_STEPS_A_LINE = 200


class _Matcher(SequenceMatcher[str]):
    """Once its steps are spent, it finds no match, so each part that is left shows as replaced."""

    b2j: dict[str, list[int]]

    def __init__(self, was: list[str], now: list[str]) -> None:
        super().__init__(None, was, now)
        self._steps_left = _STEPS_A_LINE * (len(was) + len(now))
        self._steps_before = [0, *accumulate(1 + len(self.b2j.get(it, ())) for it in was)]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        steps = self._steps_before[-1 if ahi is None else ahi] - self._steps_before[alo]
        if steps > self._steps_left:
            return Match(alo, blo, 0)
        self._steps_left -= steps
        return super().find_longest_match(alo, ahi, blo, bhi)


def unified(was: list[str], now: list[str]) -> str:
    lines = []
    for hunk in _Matcher(was, now).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@")
        for kind, was_from, was_to, now_from, now_to in hunk:
            if kind == "equal":
                lines += (f" {it}" for it in was[was_from:was_to])
            else:
                lines += (f"-{it}" for it in was[was_from:was_to])
                lines += (f"+{it}" for it in now[now_from:now_to])
    return "\n".join(lines)


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{min(start + 1, end)},{end - start}"
