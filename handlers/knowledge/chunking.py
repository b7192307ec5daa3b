"""Cut Markdown into chunks: at its headings, then wherever a section is too long for a model.

Tokens are estimated, so that the cut needs no model and is the same for all of them. The work and
the memory are linear in the text, whatever its shape.
"""

import re
from collections.abc import Iterator
from itertools import islice

from mcpolly.events.knowledge import Part
from mcpolly.events.text import one_line

# For a window of 256.
_TOKENS = 230
_LONGEST = 2000
_TITLE_WIDTH, _PATH_WIDTH = 100, 160

# About one WordPiece token: up to seven letters of a plain word, else two letters or digits, else
# any one sign.
_SYLLABLES = r"(?<![A-Z0-9])[A-Z]?(?=[a-z]{0,2}[aeiouy])[a-z]{1,7}(?![A-Z0-9])"
_TOKEN = re.compile(rf"{_SYLLABLES}|[A-Z][A-Z]|[a-z][a-z]|\d\d|\S")
_FRONT_MATTER = re.compile(
    r"---[ \t]*\n(?=[\w\"'-]+[ \t]*:).*?\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL
)
_STRUCTURE = re.compile(
    r"""^(?:
        [ \t]*+(?:(?:[-*+]|\d{1,9}[.)])[ \t]++)?(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)
        | [ ]{0,3}(?P<comment><!--)
        | [ ]{0,3}(?P<hashes>\#{1,6})(?:[ \t\xa0\u3000]++(?P<title>.*+))?$
        | (?![ ]{0,3}(?:[-*+>|][ \t]|\d+[.)][ \t]|[-=*_]++[ \t]*$))
            [ ]{0,3}(?P<line>\S.*+)\n[ ]{0,3}(?P<rule>=++|-{2,}+|(?<!:\n)~{4,}+)[ \t]*$
    )""",
    re.MULTILINE | re.VERBOSE,
)
# Where to cut, best first: between paragraphs, lines, sentences and words.
_BREAKS = [
    re.compile(f"(?s:.*)(?:{it})")
    for it in (r"\n[ \t]*\n", r"[.!?]\s|[。！？]", r"\n", r"\s|[，、；]")
]
_TEXT = re.compile(r"\S")


def front_matter(text: str) -> str:
    return found[0] if (found := _FRONT_MATTER.match(text[:10_000])) else ""


def _headings(text: str) -> Iterator[tuple[int, int, int, str]]:
    """The start, end, level and title of each heading that is not in code or a comment."""
    position = len(front_matter(text))
    while found := _STRUCTURE.search(text, position):
        position = found.end()
        if found["hashes"]:
            title = re.sub(r"(?:^| )#+$", "", one_line(found["title"] or "", _TITLE_WIDTH))
            yield *found.span(), len(found["hashes"]), title
        elif "~" in (rule := found["rule"] or "") and len(rule) < len(found["line"].rstrip()):
            # Too short for an underline, so it opens a fence.
            position = found.start("rule")
        elif found["rule"]:
            # The third is reStructuredText's.
            level = "=-~".index(found["rule"][0]) + 1
            yield *found.span(), level, one_line(found["line"], _TITLE_WIDTH)
        else:
            fence = found["fence"]
            closing = rf"(?m)^[ \t]*+{fence[:80]}{fence[0]}*+[ \t]*+$" if fence else "-->"
            if not (end := re.compile(closing).search(text, position)):
                return
            position = end.end()


def _sections(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """A heading with nothing under it but a deeper one goes with that one."""
    path: dict[int, str] = {}
    start = body = 0
    for begins, ends, level, title in _headings(text):
        if _TEXT.search(text, body, begins) or level <= max(path, default=0):
            yield start, begins, list(path.values())
            start = begins
        path = {it: words for it, words in path.items() if it < level} | {level: title}
        body = ends
    yield start, len(text), list(path.values())


def _cut(text: str, start: int, end: int, tokens: int) -> int:
    """Where the chunk that begins at `start` should end."""
    found = _TOKEN.finditer(text, start, min(end, start + _LONGEST))
    ends = [it.end() for it in islice(found, tokens * 4 // 3)] or [start + 1]
    if not _TEXT.search(text, ends[-1], end):
        if len(ends) <= tokens:
            return ends[-1]
        # Two even chunks are found more easily than a full one and a scrap.
        tokens = len(ends) * 2 // 3
    reach = ends[:tokens][-1]
    for kind in _BREAKS:
        if last := kind.match(text, (start + reach) // 2, reach):
            return last.end()
    return reach


def _joined(titles: list[str]) -> str:
    path = " > ".join(filter(None, titles))
    return path if len(path) <= _PATH_WIDTH else f"…{path[1 - _PATH_WIDTH :]}"


def outline(text: str) -> Iterator[Part]:
    """Every character that is not white space is in exactly one part."""
    line, counted = 1, 0
    for position, end, titles in _sections(text):
        while first := _TEXT.search(text, position, end):
            start = first.start()
            # The first line keeps its indent, unless that is absurd.
            start = text.rfind("\n", max(position - 1, start - 40, 0), start) + 1 or start
            opening = text[start : start + _LONGEST // 2]
            context = _joined([it for it in titles if it.rstrip("…") not in opening])
            room = max(_TOKENS // 4, _TOKENS - len(_TOKEN.findall(context)))
            position = _cut(text, start, end, room)
            content = text[start:position].rstrip()
            if not content:
                continue
            line, counted = line + text.count("\n", counted, start), start
            last = line + content.count("\n")
            yield Part(start, start + len(content), line, last, _joined(titles), context)
