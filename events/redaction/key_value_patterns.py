"""Secrets that are recognised by the label before them.

A value is classified by a bounded prefix, and read to its end only if it is a secret. Labels inside
it are then skipped, so time is linear.
"""

import re
from collections.abc import Iterator

from mcpolly.events.redaction import value_scanner
from mcpolly.events.redaction.heuristics import (
    SAMPLE_LENGTH,
    Syntax,
    is_header_credential,
    is_prose,
    is_secret_value,
)
from mcpolly.events.redaction.labels import Label, find_labels
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.nested_values import find_nested_spans
from mcpolly.events.redaction.secret_names import NameKind, classify_name, is_function_name
from mcpolly.events.redaction.spans import Span
from mcpolly.events.redaction.value_scanner import CJK, NEWLINE, QUOTE, scan_string, scan_word

_LINE_PREFIX = LazyPattern(
    r"(?:\d+[\t:→])?[ \t]*+(?:[-+#>] *+)?(?:(?:export|set|ENV|name:) )?[\w.]*"
)
_CJK_CHARACTER = LazyPattern(f"[{CJK}]")
_REVERSED_PAIR = LazyPattern(
    rf"""alue{QUOTE}?(?: \ ?[:=]\ ?(?P<quote>{QUOTE})(?P<quoted>(?:(?!(?P=quote))[^\n])++)(?P=quote)
                      | :\ (?P<unquoted>[^\s\\]++) )
         ,?(?:[ \t]|{NEWLINE})*+{QUOTE}?[A-Za-z]{{0,12}}?(?i:name|key){QUOTE}?\ ?[:=]\ ?{QUOTE}?
         (?P<name>[\w./-]++)""",
    re.VERBOSE,
)
# These match at the start of a value.
_SCHEME = LazyPattern(
    rf"{QUOTE}?(?i:bearer|basic|token|bot|api-?key|key|negotiate|ntlm)(?: |%20)(?=[\w+/-])"
)
_COOKIE = r"""[\w.-]{1,80}+=(?:"[\w+/=.%-]++"|[^\s;"'\\]++)"""
_COOKIES = LazyPattern(rf"{_COOKIE}(?:; ?{_COOKIE})*+")
_USER_ARGUMENT = LazyPattern(rf"""[(\[]?{QUOTE}[^"'\s\\]{{1,64}}+{QUOTE}, ?(?={QUOTE})""")
_ELEMENT_TEXT = LazyPattern(r"(?:[^<\]]++|\](?!\]>)|<(?![/!]|[\w:]++[ >])){1,8}+(?=\]\]>|</)")
_TRAILING_SPACE = LazyPattern(rf"(?:[ \t]|{NEWLINE})++\Z")
_ODBC_VALUE = LazyPattern(r"\{((?![\w.]++\})(?:[^{}\n]|\}\}){1,200}+)\}(?=;|$)")
_PORT_OR_IMAGE_TAG = LazyPattern(r"(?:\d{2,5}|(?:sha-)?[0-9a-f]{7,12})(?![\w!#$%&*+])")
# These match at the end of a value's first word.
_REST_OF_LINE = LazyPattern(rf"(?: (?!#)[^\s=:\\]++)*+(?=[ \t]*+(?:{NEWLINE}|$|#))")
_CELL_END = LazyPattern(r" *+[|│]")


def find_key_value_spans(text: str, lowercase_text: str, keyword: str) -> Iterator[Span]:
    """Yield the span of each secret in `text` whose label holds `keyword`.

    `lowercase_text` is `text` in lower case, with the same offsets.
    """
    secret_end = nested_end = 0
    for label in find_labels(text, lowercase_text, keyword):
        if label.value_start <= secret_end:
            continue
        if label.value_start > nested_end and (nested := find_nested_spans(text, label)):
            spans, nested_end = nested
            yield from spans
        elif span := _find_value(text, label):
            secret_end = span[1]
            yield span


def find_reversed_pair_spans(text: str) -> Iterator[Span]:
    """Yield the span of each secret in a pair such as `{"value": …, "name": "DB_PASSWORD"}`."""
    for pair in _REVERSED_PAIR.regex.finditer(text):
        kind = classify_name(pair["name"])
        group = "quoted" if pair["quoted"] else "unquoted"
        if kind and is_secret_value(pair[group], pair["name"], kind, Syntax.STRING):
            yield pair.span(group)


def _find_value(text: str, label: Label) -> Span | None:
    start, name = label.value_start, label.name.lower()
    if label.form == "element":
        return _find_element_text(text, label)
    if label.syntax is not Syntax.SENTENCE and (scheme := _SCHEME.regex.match(text, start)):
        pattern = value_scanner.WORD_IN_LIST
        _, sample_end = scan_word(text, scheme.end(), scheme.end() + SAMPLE_LENGTH, pattern)
        is_header = label.kind is not NameKind.PASSWORD
        if is_header and is_header_credential(text[scheme.end() : sample_end]):
            return scan_word(text, scheme.end(), len(text), pattern)
    if name.endswith("auth") and text.startswith(("(", "["), start - (label.separator == "(")):
        user = _USER_ARGUMENT.regex.match(text, start)  # As in `auth=("user", "password")`.
        password_label = label._replace(kind=NameKind.PASSWORD, syntax=Syntax.ADJACENT)
        return user and _find_string(text, password_label._replace(value_start=user.end()))
    if scan_string(text, start, start + SAMPLE_LENGTH):
        return _find_string(text, label)
    if name.endswith("cookie") and (span := _find_cookies(text, label)):
        return span
    if label.prefix.endswith(";") and (braced := _ODBC_VALUE.regex.match(text, start)):
        return braced.span(1) if _is_secret(braced[1], label, Syntax.SETTING) else None
    is_host = label.separator == ":" and name.endswith(("auth", "secrets"))
    if is_host and _PORT_OR_IMAGE_TAG.regex.match(text, start):
        return None
    return _find_word(text, label)


def _find_string(text: str, label: Label) -> Span | None:
    start = label.value_start
    syntax = Syntax.STRING if label.syntax in (Syntax.SETTING, Syntax.INLINE) else Syntax.ADJACENT
    sample = scan_string(text, start, start + 4 * SAMPLE_LENGTH)
    if sample and _is_secret(text[sample[0] : sample[1]], label, syntax):
        return scan_string(text, start, len(text))
    return None


def _find_element_text(text: str, label: Label) -> Span | None:
    start = label.value_start
    if not (match := _ELEMENT_TEXT.regex.match(text, start)):
        return None
    space = _TRAILING_SPACE.regex.search(text, max(start, match.end() - SAMPLE_LENGTH), match.end())
    end = space.start() if space else match.end()
    return (start, end) if _is_secret(text[start:end], label, Syntax.STRING) else None


def _find_cookies(text: str, label: Label) -> Span | None:
    start = label.value_start
    sample = _COOKIES.regex.match(text, start, start + SAMPLE_LENGTH)
    if sample and _is_secret(sample[0], label, Syntax.SETTING):
        return (_COOKIES.regex.match(text, start) or sample).span()
    return None


def _find_word(text: str, label: Label) -> Span | None:
    """Find an unquoted secret: one word, or all the words of a line of YAML or ini."""
    start = label.value_start
    starts_line = bool(_LINE_PREFIX.regex.fullmatch(label.line_prefix))
    pattern = _select_word_pattern(label, starts_line=starts_line)
    _, sample_end = scan_word(text, start, start + SAMPLE_LENGTH, pattern)
    sample = text[start:sample_end]
    is_whole = len(sample) < SAMPLE_LENGTH // 2
    if label.form == "cell" and is_whole and not _CELL_END.regex.match(text, sample_end):
        return None
    has_line_syntax = label.form in ("assignment", "pair") and " " in label.separator
    # In `password = new_value`, an underscore marks a variable.
    if has_line_syntax and not ("=" in label.separator and "_" in sample):
        rest = _REST_OF_LINE.regex.match(text, sample_end, sample_end + SAMPLE_LENGTH)
        if starts_line and rest and not is_prose(rest[0]) and not is_function_name(label.name):
            if _is_secret(sample + rest[0], label, Syntax.LINE):
                return start, _scan_line(text, start, pattern)
        elif label.name.isupper() and not rest and _is_secret(sample, label, Syntax.LINE):
            return scan_word(text, start, len(text), pattern)
    if _is_secret(sample, label, label.syntax):
        return scan_word(text, start, len(text), pattern)
    return None


def _scan_line(text: str, start: int, pattern: LazyPattern) -> int:
    _, word_end = scan_word(text, start, len(text), pattern)
    rest = _REST_OF_LINE.regex.match(text, word_end, word_end + 10 * SAMPLE_LENGTH)
    return rest.end() if rest else word_end


def _select_word_pattern(label: Label, *, starts_line: bool) -> LazyPattern:
    if _CJK_CHARACTER.regex.search(label.prefix[-1:] + label.name):
        return value_scanner.WORD_IN_CJK_TEXT
    is_variable = label.name.isupper() or label.name.startswith("-")
    if label.prefix.endswith(("?", "&", ";", ",")) or not (is_variable or " " in label.separator):
        return value_scanner.WORD_IN_LIST
    is_escaped = "\r" in label.prefix.replace("\r\n", "")
    if starts_line and label.name.isupper() and not is_escaped:
        return value_scanner.WORD_AT_LINE_START
    return value_scanner.WORD_IN_TEXT


def _is_secret(value: str, label: Label, syntax: Syntax) -> bool:
    return is_secret_value(value, label.name, label.kind, syntax)
