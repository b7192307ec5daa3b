"""What a question asks for, in words: the terms to rank by, and those to find letter for letter."""

import re
from itertools import groupby, pairwise

from mcpolly.events.full_text import SIGNS, stands_alone, words_of

_MOST_TERMS, _MOST_LITERALS, _LONGEST_PHRASE = 48, 8, 8
# English function words. They say nothing of a topic, and match nearly every chunk.
_FILLERS = frozenset(
    """a about also am an and any are as at be been being but by can could did do does for from
    had has have he her his how i if in into is it its me might must my of on or our s shall she
    should so some such t than that the their them then there these they this those to upon us was
    we were what when where whether which who whom whose why will with would you your""".split()  # noqa: SIM905
)
_QUOTED = re.compile(r'["“]([^"“”]{2,})["”]')
_CODE = re.compile(r"(?:(?<!\S)--?)?[A-Za-z0-9_]+(?:(?:[-./]|::)[A-Za-z0-9_]+)*+[+#%]*")
# What sets an identifier apart from a word or a number.
_CODE_MARK = re.compile(
    r"^--?[A-Za-z]|_|::|\w[+#%]|[a-z][A-Z]|[A-Za-z]-?\d|\d[A-Za-z]|\w\w[./]\w\w|\d\.\d+\.\d"
)
_LONGEST_WORD = 6


def terms_of(question: str) -> list[tuple[str, ...]]:
    """Each term is a phrase of one or more words."""
    terms = [tuple(_lower_words(it)[:_LONGEST_PHRASE]) for it in _identifiers(question)]
    for is_unspaced, run in groupby(_lower_words(question), stands_alone):
        words = list(run)
        if is_unspaced and len(words) > 1:
            # Most Chinese words have two characters, and nothing marks where they begin.
            terms += pairwise(words)
        else:
            terms += [(it,) for it in words if it not in SIGNS]
    telling = [it for it in terms if it and not _FILLERS.issuperset(it)]
    return list(dict.fromkeys(telling or filter(None, terms)))[:_MOST_TERMS]


def _lower_words(text: str) -> list[str]:
    # Split first: İ lowers to an i and a combining dot, which would part the word.
    return [it.lower() for it in words_of(text)]


def _identifiers(question: str) -> list[str]:
    return [*_QUOTED.findall(question), *filter(_CODE_MARK.search, _CODE.findall(question))]


def literals_of(question: str) -> list[re.Pattern[str]]:
    """Identifiers, quoted phrases and Chinese words. A model blurs these, and a reader does not."""
    patterns = [
        r"(?<![A-Za-z0-9_]){}(?![A-Za-z0-9_])".format(r"\s+".join(map(re.escape, it.split())))
        for it in _identifiers(question)
        if it.strip()
    ]
    patterns += [it for it in question.split() if _is_unspaced_word(it)]
    return [re.compile(it, re.IGNORECASE) for it in list(dict.fromkeys(patterns))[:_MOST_LITERALS]]


def _is_unspaced_word(text: str) -> bool:
    return len(text) <= _LONGEST_WORD and all(map(stands_alone, text))
