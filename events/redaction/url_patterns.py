"""Secrets in URLs and in database connection strings of a similar form."""

import re
from collections.abc import Iterator

from mcpolly.events.redaction.heuristics import is_credential, is_placeholder
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.spans import Span
from mcpolly.events.redaction.token_patterns import SecretPattern


def _is_password(value: str) -> bool:
    return not is_placeholder(value)


# Not whitespace, the end of a string or an XML end tag.
_PASSWORD_CHARACTER = r"""(?:[^\s"</@]|"(?=\w)|<(?!/))"""
_USER_AND_PASSWORD = (
    r"""[^\s:/?#\[\]"<>]{0,256}+:"""
    # Not a port or an image tag. The last `@` ends the password, which may have an unescaped `/`.
    r"""(?!(?:\d{1,5}|port)(?:[/,']|\?[\w.-]{1,40}=|#/))"""
    rf"((?:{_PASSWORD_CHARACTER}|@)+|(?:(?!:\\*+/\\*+/)(?:{_PASSWORD_CHARACTER}|/)){{1,100}}+(?<!/))"
    r"@(?!sha256:)"
)
_URL_PATTERNS = (
    SecretPattern("://", _USER_AND_PASSWORD, _is_password),
    SecretPattern(":\\", r"\\*+/\\++/" + _USER_AND_PASSWORD, _is_password),  # Escaped as JSON.
    # A token in place of the user name.
    SecretPattern("://", r"((?=[\w-]{0,20}[A-Za-z0-9]{20})[\w-]++)(?::[\w-]*+)?@", is_credential),
    SecretPattern("hooks.slack.com/", r"(?:services|workflows|triggers)/([\w/]{12,})"),
    SecretPattern("discord", r"(?:app)?\.com/api/(?:v\d+/)?webhooks/(\d+/[\w-]{12,})"),
    SecretPattern(".office", r"(?:365)?\.com/webhook(?:b2)?/([\w/@%-]{12,})"),
    SecretPattern("jdbc:oracle:", r"[a-z]{3,4}:\w{1,64}/([^\s@]{1,100}+)@", _is_password),
)
# The second alternative consumes a run that has no address, so that it is read only once.
_GO_DSN = LazyPattern(
    r"""(?<![\w.-])[\w.-]++:(?!//)(?:([^\s"]+)@(?:tcp|unix)\(|[^\s"]*+)""", re.ASCII
)


def find_url_spans(text: str) -> Iterator[Span]:
    """Yield the span of each password, token or webhook path in the URLs of `text`."""
    for pattern in _URL_PATTERNS:
        if pattern.prefix in text:
            yield from pattern.find_spans(text)
    if "@tcp(" in text or "@unix(" in text:
        for match in _GO_DSN.regex.finditer(text):
            if match[1] and _is_password(match[1]):
                yield match.span(1)
