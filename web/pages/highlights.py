"""The words of a search, marked in a passage."""

import re

from markupsafe import Markup

from mcpolly.events.full_text import stands_alone
from mcpolly.events.text import one_line
from mcpolly.handlers.knowledge.terms import terms_of

_WIDTH = 420
# The headings that open a passage, which its title repeats, and the rules of tables.
_MARKUP = re.compile(r"\A(?:#{1,6} .*+\n*+)++|[-|:=]{4,}+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|ies|[sey])$")


def _pattern(term: tuple[str, ...]) -> str:
    """Roughly what the index matches, which stems words."""
    if stands_alone(term[0]) or len(term) > 1:
        return r"(?:[^\w+#%]|_){0,3}+".join(map(re.escape, term))
    tail = r"[a-z]{0,5}" if len(term[0]) > 3 else "s?"
    return rf"(?<![a-z0-9]){re.escape(_ENDING.sub('', term[0]))}{tail}(?![a-z0-9])"


def highlighted(passage: str, question: str) -> Markup:
    """The stretch of the passage from a little before its first match."""
    text = one_line(_MARKUP.sub(" ", passage), len(passage)) or one_line(passage, _WIDTH)
    any_term = "|".join(map(_pattern, terms_of(question))) or "(?!)"
    matches = re.compile(f"({any_term})", re.IGNORECASE)
    if (first := matches.search(text)) and first.end() > _WIDTH // 2:
        text = f"…{text[max(0, min(first.start() - _WIDTH // 4, len(text) + 1 - _WIDTH)) :]}"
    pieces = matches.split(one_line(text, _WIDTH))
    return Markup().join(
        Markup("<mark>{}</mark>").format(it) if n % 2 else it for n, it in enumerate(pieces)
    )
