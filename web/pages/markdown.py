"""Users' Markdown as safe HTML: no raw HTML, no images, and no styles."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from markupsafe import Markup

from mcpolly.events.text import printable
from mcpolly.handlers.knowledge.chunking import front_matter

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

# A longer document is shown in sheets, since it takes about a second a megabyte to draw.
_SHEET = 100_000
_SLACK = 10
_BLOCKS = ("paragraph_open", "heading_open", "list_item_open", "tr_open", "fence", "code_block")


@dataclass(frozen=True)
class Sheet:
    html: Markup
    # Numbered from 0.
    number: int
    count: int


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default").disable("image")


def _starts(text: str) -> list[int]:
    """Sheets begin at a heading or a paragraph where there is one."""
    starts = [0]
    while len(text) - starts[-1] > _SHEET:
        half, end = starts[-1] + _SHEET // 2, starts[-1] + _SHEET
        breaks = (text.rfind(it, half, end) + 1 for it in ("\n## ", "\n\n", "\n"))
        starts.append(next(filter(None, breaks), end))
    return starts


def _search_for(path: str) -> str:
    return f"../knowledge?q={path.rpartition('/')[2]}"


def sheet(
    text: str, number: int | None, marked: range, link_to: Callable[[str], str] = _search_for
) -> Sheet:
    """Blocks on the `marked` lines stand out. With no number, it is the sheet that has them.

    `link_to` gives the address of another file that the text links to.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    starts, lines = _starts(text), [1]
    for start, end in pairwise(starts):
        lines.append(lines[-1] + text.count("\n", start, end))
    if number is None:
        number = max(0, sum(line <= marked.start for line in lines) - 1)
    number = min(number, len(starts) - 1)
    part = text[starts[number] : [*starts, None][number + 1]]
    if number == 0 and (matter := front_matter(part)):
        inside = matter.rstrip().partition("\n")[2].rpartition("\n")[0]
        part = f"~~~~~~\n{inside}\n~~~~~~\n{part[len(matter) :]}"
    # From here on, lines count from 0 within the sheet.
    marked = range(marked.start - lines[number], marked.stop - lines[number])
    tokens = _parser().parse(part := printable(part))
    if any(_is_wall(it, marked) for it in tokens):
        rows = part.split("\n")
        rows[marked.stop : marked.stop], rows[marked.start : marked.start] = [""], [""]
        tokens, marked = _parser().parse("\n".join(rows)), range(marked.start + 1, marked.stop + 1)
    links = [it for token in tokens for it in token.children or () if it.type == "link_open"]
    # A reference repeats its URL at every use, so a small text could make a vast page.
    if sum(len(str(value)) for it in links for value in it.attrs.values()) > 10 * _SHEET:
        return Sheet(Markup("<pre>{}</pre>").format(part), number, len(starts))
    for link in links:
        link.attrs["href"] = _target(str(link.attrs["href"]), link_to)
    _mark(tokens, marked)
    html = _parser().renderer.render(tokens, _parser().options, {})
    return Sheet(Markup(html), number, len(starts))


def _target(href: str, link_to: Callable[[str], str]) -> str:
    if href.startswith("#"):
        return f"#in-{href[1:]}"
    if re.match(r"[a-z][a-z0-9+.-]*:|//", href, re.IGNORECASE):
        return href
    return link_to(href.partition("#")[0])


def _is_wall(token: Token, marked: range) -> bool:
    """A paragraph that is far longer than the lines in it that are to stand out."""
    first, after = token.map or (0, 0)
    is_around = first <= marked.start < after and after - first > len(marked) + _SLACK
    return token.type == "paragraph_open" and token.level == 0 and is_around


def _mark(tokens: list[Token], marked: range) -> None:
    anchor = {"id": "hit"}
    for token, following in pairwise([*tokens, *tokens[:1]]):
        token.attrs.pop("style", None)
        if token.type == "heading_open":
            # A document's own links lead here. The page's ids have no such prefix.
            slug = re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-")
            token.attrs["id"] = f"in-{slug}"
        if token.type in _BLOCKS and token.map and not token.hidden:
            first, after = token.map
            if first < marked.stop and after > marked.start:
                token.attrs |= {"class": "hit", **anchor}
                anchor = {}
