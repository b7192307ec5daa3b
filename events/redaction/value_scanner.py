"""Find where a quoted or unquoted value ends, at any depth of JSON escaping."""

import re

from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.spans import Span

# Each level of JSON escaping doubles the backslashes, so this allows for eight levels.
ESCAPES = r"\\{0,255}+"
QUOTE = rf"""(?:{ESCAPES}["'`]|%22|&quot;)"""
NEWLINE = r"(?:\r?\n|(?:\\{1,128}+r)?\\{1,128}+n)"
COLOUR_CODE = r"(?:\x1b|\\{1,8}+(?:x1b|u001b|033|e))\[[\d;]{0,20}m"
GAP = rf"(?:[ \t\u00a0\u3000]|%20|{COLOUR_CODE}){{0,40}}+"
# What follows a quote that ends the string around a value or command, as opposed to one inside it.
AFTER_CLOSING_QUOTE = r"""(?:[,;:.)\]}>/]*+(?:[\s"'\\{\[]|$)|[)\]}]{2}|,[\w-]{1,40}[:=]|></)"""
CJK = r"\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"

# Colour codes and escape sequences end in a letter or digit, yet a word starts after them.
_ESCAPE_ENDS = (r"[\d\[][mKG]", r"\(B", r"\\[nrt]", r"%\w\w", r"%25\w\w", r"\\x\w\w", r"\\u\w{4}")


def build_word_start(literal: str = "") -> str:
    """Build an assertion, to follow the expression `literal`, that `literal` starts a word."""
    after_escape = "|".join(f"(?<={end}{literal})" for end in _ESCAPE_ENDS)
    return f"(?:(?<![A-Za-z0-9]{literal})|{after_escape})"


# With the opening quote's backslashes as `escapes`, `escapes` and one more are the string's own
# backslash. A string that is not closed, as in truncated text, ends with its line.
STRING = LazyPattern(
    rf"""(?:[bruLN$@]|br|rb)?
      (?: (?P<triple>(?:{ESCAPES}"){{3}}|'{{3}}) (?![\s,)]) (?P<long>(?s:(?!(?P=triple)).)++)
        | (?P<escapes>{ESCAPES})
          (?: " (?P<double>(?:[^\\"\n]++ | (?P=escapes)\\(?P=escapes)[\\"] | \\++(?!"))*+)
            | ' (?P<single>(?: [^\\'\n]++ | '\\++'' | '' | '(?=[A-Za-z0-9])
                             | \\++(?!') | \\++'(?!{AFTER_CLOSING_QUOTE})
                             | \\+?(?=(?P=escapes)') )*+)
            | ` (?P<backtick>[^`\n]*+) )
        | %22 (?P<encoded>(?:(?!%22)[^\s&])*+)
        | &quot; (?P<entity>(?:(?!&quot;).)*+)
        | [“‘「] (?P<typographic>[^”’」\n]*+) )""",
    re.VERBOSE,
)

_END_OF_TEXT_VALUE = rf"""
    {ESCAPES}["'`]{AFTER_CLOSING_QUOTE} | {NEWLINE} | {COLOUR_CODE} | </ | <br
  | %26[a-z_]{{2,40}}%3[Dd] | [，。；、）」]"""
_NEXT_FIELD = r"""[&;,](?:amp;)?["']?
    [A-Za-z_][A-Za-z_.\[\]-]{0,40}+(?:\ [A-Za-z]{1,20}+){0,3}\d?["']?[=:]"""


def _build_word(terminator: str) -> LazyPattern:
    return LazyPattern(rf"(?:[A-Za-z0-9]++|(?!{terminator})(?:\\++|\S))++", re.VERBOSE)


# An unquoted value that starts a line ends only at whitespace. Elsewhere it may be inside a string
# or an element, in a list of fields, or in a script that has no spaces between words.
WORD_AT_LINE_START = _build_word(COLOUR_CODE)
WORD_IN_TEXT = _build_word(_END_OF_TEXT_VALUE)
WORD_IN_LIST = _build_word(f"{_END_OF_TEXT_VALUE}|{_NEXT_FIELD}")
WORD_IN_CJK_TEXT = _build_word(f"{_END_OF_TEXT_VALUE}|{_NEXT_FIELD}|(?<=[!-~])[{CJK}]")

_BRACKETS = {")": "(", "]": "[", "}": "{", ">": "<"}
_MAX_TRAILING_PUNCTUATION = 8


def scan_string(text: str, start: int, limit: int) -> Span | None:
    """Return the span inside the quotes of the string at `start`, reading up to `limit`."""
    match = STRING.regex.match(text, start, limit)
    return match.span(match.lastgroup or 0) if match else None


def scan_word(text: str, start: int, limit: int, pattern: LazyPattern) -> Span:
    """Return the span of the unquoted value at `start`, reading no further than `limit`.

    `pattern` is one of the `WORD_` patterns. The span excludes the punctuation of the sentence or
    expression around the value.
    """
    match = pattern.regex.match(text, start, limit)
    word = match[0] if match else ""
    trimmed = word.removesuffix(";") if pattern is WORD_AT_LINE_START else _trim_punctuation(word)
    return start, start + len(trimmed)


def _trim_punctuation(word: str) -> str:
    for _ in range(_MAX_TRAILING_PUNCTUATION):
        last = word[-1:]
        is_unbalanced = last in _BRACKETS and word.count(last) > word.count(_BRACKETS[last])
        if not (is_unbalanced or last in (",", ";", ".", ":")) or word.endswith("..."):
            break
        word = word[:-1]
    return word
