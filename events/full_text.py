"""Words, as the full-text indexes are given them and asked for them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

# The index would drop these signs, and would take a whole sentence of these scripts for one word.
# Each is made a word of its own, and a query for several is a phrase.
SIGNS = "+#%"
_STANDS_ALONE = re.compile(
    f"([{SIGNS}\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff])"
)
# It would take icons, and the newer emoji and currency signs, for letters.
_PICTURE = re.compile("[\u20a0-\u20cf\ue000-\uf8ff\U0001f000-\U0001faff]")
_WORD = re.compile(rf"[^\W_]+|[{SIGNS}]")
_MAX_QUERY_WORDS = 32

# A word that no text yields, for setting some rows apart.
MARK = "\ue000"

Phrase = Sequence[str]


class Query(NamedTuple):
    """None of its characters is syntax."""

    phrases: Sequence[Phrase]
    any_will_do: bool = False
    # Whether its last word may be the start of a longer one.
    unfinished: bool = False


def as_words(text: str) -> str:
    if text.isascii():
        # The same, and far quicker.
        for sign in SIGNS:
            text = text.replace(sign, f" {sign} ")
        return text
    # An accent that stands apart from its letter would end the word of a query.
    composed = unicodedata.normalize("NFC", text)
    return _STANDS_ALONE.sub(r" \1 ", _PICTURE.sub(" ", composed))


def words_of(text: str) -> list[str]:
    return _WORD.findall(as_words(text))


def stands_alone(word: str) -> bool:
    """Whether it is one character of a script that is written without spaces."""
    return word not in SIGNS and bool(_STANDS_ALONE.fullmatch(word))


def as_query(typed: str, *, unfinished: bool = False) -> Query | None:
    """A query for all the terms that were typed."""
    phrases = list(filter(None, map(words_of, typed.split()[:_MAX_QUERY_WORDS])))
    return Query(phrases, unfinished=unfinished) if phrases else None
