"""Find the secrets that look issued, in text such as a skill that is full of examples."""

import re

from mcpolly.events.redaction.heuristics import has_random_run
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.text_redaction import find_secret_spans
from mcpolly.events.redaction.token_patterns import find_token_spans

_EXAMPLE_VALUE = LazyPattern(
    r"^(?!-----).*(?:example|your|xxxx|123456|abcdef|[<${]|\.\.\.)", re.IGNORECASE
)
# Longer markers than those above, which a long token would sometimes hold by chance.
_EXAMPLE_TOKEN = LazyPattern(r"(?i:example|xxxxxx|[-_]your[-_])|12345678|abcdefgh|ABCDEFGH")
_EXAMPLE_PASSWORD = LazyPattern(r"(?i)p[a4@][s5$]{2}|[s5$][e3]cr[e3]t|abc|xyz|123|a1b2")
_UNSIGNED_JWT = LazyPattern(r"eyJ[\w-]*(?:\.[\w-]+)?(?:\.\.\.|…)")
# The path of a secret in a secret store, such as `projects/p-100/secrets/db/versions/1`.
_PATH = LazyPattern(r"[a-z]+(?=/[^/]+/)(?:[/_.-](?:[a-z]+\d{0,3}|[A-Z]+\d{0,3}|\d+))+")


def live_secret_at(text: str) -> int | None:
    """Return the offset of the first secret in `text` that is not an example, or None."""
    token_spans = set(find_token_spans(text))
    offsets = (
        start
        for start, end in find_secret_spans(text)
        if (_looks_issued if (start, end) in token_spans else _looks_random)(text[start:end])
        and not _UNSIGNED_JWT.regex.match(text, start, end + len("..."))
    )
    return min(offsets, default=None)


def _looks_issued(token: str) -> bool:
    """The prefix is varied even in a placeholder, so only the end of `token` counts."""
    return len(set(token[-16:])) > 3 and not _EXAMPLE_TOKEN.regex.search(token)


def _looks_random(value: str) -> bool:
    is_varied = len(value) >= 16 and len(set(value)) >= 10 and sum(map(str.isdigit, value)) > 1
    is_example = _EXAMPLE_VALUE.regex.match(value) or _PATH.regex.fullmatch(value)
    return (is_varied or _is_short_random_password(value)) and not is_example


def _is_short_random_password(value: str) -> bool:
    has_digit_and_both_cases = all(
        any(map(predicate, value)) for predicate in (str.isdigit, str.islower, str.isupper)
    )
    return (
        8 <= len(value) < 16
        and has_digit_and_both_cases
        and has_random_run("".join(filter(str.isalnum, value)))
        and not _EXAMPLE_PASSWORD.regex.search(value)
    )
