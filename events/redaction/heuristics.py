"""Distinguish a secret from a placeholder, a path, a version, code or prose."""

import re
from enum import Enum, auto

from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.secret_names import NameKind, is_secret_name
from mcpolly.events.redaction.spans import REDACTED

# A value is classified by a prefix of this length, which bounds the patterns below.
SAMPLE_LENGTH = 100
MIN_SECRET_LENGTH = 4


class Syntax(Enum):
    """How a value is attached to its name, which sets the evidence that the value needs."""

    STRING = auto()  # Delimited, so not code: `"password": "x"`, `<password>x</password>`.
    SETTING = auto()  # Unquoted, where variables have a `$`: `PASSWORD=x`, `--password x`.
    LINE = auto()  # Unquoted, and the rest of a line of YAML, ini or code: `password: x`.
    INLINE = auto()  # Unquoted, inside code or prose: `connect(password=x)`.
    ADJACENT = auto()  # Only next to the name: `| password | x |`, `("password", "x")`.
    SENTENCE = auto()  # The next word: `password x`.


_PLACEHOLDER = LazyPattern(
    r"""^(?: \$[{(] | (?:bearer%20)?\$[a-z_][a-z_:]*\d?$ | <.*>$ | <[a-z_-]+$ | \{.*\}$ | \[.*\]$
           | %\( | %[sv]\b | %\w+%$ | \#\{ | \\\( | \{[{%] | <% )
      | \$\{ | \{[\w.]*\} | \*\*\* | \.\.\. | … | ^(?:[a-z]++[-_])*[x*•._-]++$
      | (?<![a-z])(?:your|example|placeholder|redacted|dummy)(?![a-z])""",
    re.VERBOSE | re.IGNORECASE,
)
_VARIABLE_REFERENCE = LazyPattern(r"\$[A-Z]+\d*(?:_[A-Z\d]+)+|\$\{\w+\}|\$\([a-z]+ .*")
_LOCATION = LazyPattern(
    r"""(?![A-Za-z0-9+/]{40}=*$(?<!/)(?<![a-z]{5}))
        (?: (?:~|\.\.?|\$\w+)/[\w.] | /[A-Za-z.][a-z_.-]+\d?(?:/|$) | [A-Z]:\\ | [a-z][a-z\d+]*://
          | arn: | [a-z_]+/[\w/.-]+\.[a-z]{1,4}(?::[\d:]+)?$ )""",
    re.VERBOSE,
)
# A version, a duration, a size, a ratio or a date.
_MEASUREMENT = LazyPattern(
    r"""(?:[\^~<>=v]{1,2}\d+(?:\.[\dx*]+)+ | \d+(?:\.[\dx*]+)+)(?:[-+]?[a-z]+[\d.]*)*+(?:-\d+)?
      | [\d.]+(?:[nµumc]?s|sec|min|[mhd%]|[kKMG]i?B) | \d+/\d+ | \d{4}-\d\d-\d\d[\dT:.+Z-]*""",
    re.VERBOSE,
)
# Words that report on a secret, give its type or select a mode.
_STATUS_WORDS = frozenset(
    [
        "password",
        "passwords",
        "passwd",
        "passphrase",
        "pass",
        "token",
        "tokens",
        "key",
        "credential",
        "credentials",
        "auth",
        "authorization",
        "none",
        "null",
        "nil",
        "undefined",
        "true",
        "false",
        "str",
        "string",
        "bytes",
        "text",
        "int",
        "integer",
        "number",
        "bool",
        "boolean",
        "object",
        "any",
        "unknown",
        "required",
        "optional",
        "missing",
        "invalid",
        "incorrect",
        "expired",
        "hidden",
        "unset",
        "include",
        "inherit",
        "minimum",
        "maximum",
        "omit",
        "enabled",
        "disabled",
        "must",
        "failed",
        "passed",
        "skipped",
        "error",
        "empty",
        "same",
        "origin",
    ]
)
_FUNCTION_WORDS = frozenset(
    [
        "a",
        "an",
        "the",
        "is",
        "are",
        "was",
        "be",
        "not",
        "no",
        "to",
        "of",
        "for",
        "or",
        "and",
        "if",
        "in",
        "on",
        "with",
        "from",
        "by",
        "as",
        "at",
        "it",
        "this",
        "that",
        "too",
        "has",
        "have",
        "can",
        "cannot",
        "will",
        "should",
        "when",
    ]
)
# Unquoted, these are more often a variable or a part of a message than a password.
_COMMON_WORDS = frozenset(
    [
        "value",
        "values",
        "data",
        "result",
        "default",
        "input",
        "config",
        "options",
        "params",
        "args",
        "prompt",
        "secret",
        "secrets",
        "user",
        "username",
        "current",
        "other",
        "self",
        "wrong",
        "correct",
        "valid",
        "weak",
        "strong",
        "short",
        "long",
        "reset",
        "change",
        "update",
        "check",
        "verify",
        "match",
        "mismatch",
        "success",
        "failure",
        "timeout",
        "unavailable",
        "present",
        "absent",
        "found",
        "sent",
        "done",
        "same",
        "blank",
        "plain",
        "plaintext",
        "hash",
        "buffer",
        "varchar",
        "manager",
        "policy",
        "service",
        "agent",
        "worker",
    ]
)
_WORD = LazyPattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_INFLECTED_WORD = LazyPattern(r"[A-Za-z]{3,9}(?:ed|ing|tion|sion|ment|able|ity|ly)")
_IDENTIFIER = LazyPattern(r"[-*&!]*(?:\d{3}_)?(?:[A-Za-z_]++\d{0,3}+(?:[.:-]{1,2}|(?=_)|$))+")
_EXPRESSION = LazyPattern(
    r"""[-*&!@$:(\[{]*+ (?!\d)\w++ (?:(?:\??\.|::|->)\#?\w++)*+ !?
        (?: [(\[<] [\w.*=,"'()\[\]{}<>:/+|?-]*+
          | [)\]},;]++ (?:[.(\[{:=].*)? | (?:\|\||\?\?|&&).* )
      | [-*&!@$(\[{]*+ [A-Za-z_]\w*+ (?:(?:\??\.|::|->)\#?[A-Za-z_]\w*+)++ [!?]?
      | [*&!@(\[{]++ [A-Za-z_]++ | \W++ | [(\[{]++\\*+["'].* """,
    re.VERBOSE | re.ASCII,
)
_LOOKUP = LazyPattern(
    r"(?:os|process|settings|self|this|config|env|args|var|secrets)[.\[]|[a-z_.]{3,}\(.*[)\"']$"
)
_TYPE_NAME = LazyPattern(r"[\w.]*[a-z\d](?:PrivateKey\w*|Token)")
# The code between two strings, as in `ask("Password:", "again")`.
_CODE_BETWEEN_STRINGS = LazyPattern(
    r"[,)\]}]*+(?:\s|,$|,[\w.]*,$|$)|\)+[.;:][a-z_]*(?:[(\s]|$)|\+[\w.()]+[+);,]|\.[a-z]+\("
)
_ALPHANUMERIC_RUN = LazyPattern(r"[A-Za-z0-9]{6,}")
_SEGMENT = LazyPattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MIXED_DIGITS = LazyPattern(r"\d[A-Za-z]{1,6}\d|[A-Za-z]\d{3}|\d{12}")
_STRAY_CAPITAL = LazyPattern(r"(?:[a-z\d][A-Z]|[A-Z]{2}[a-z])(?![a-z]{2})")
_DIGIT_BEFORE_LETTER = LazyPattern(r"\d[A-Za-z]")
_DIGIT_OR_SYMBOL = LazyPattern(r"""[\d!@#$%^&*+~;,|=?\\(<>)\[\]{}"`]""")
_SLUG = LazyPattern(r"(?:(?:[A-Za-z][a-z]{0,14}\d{0,4}|[A-Z]{1,8}|\d{1,8})(?:[-_.:]+|$)){3,}+")
_DOTTED_WORDS_WITH_DIGITS = LazyPattern(r"(?:[A-Za-z]++\.)++[A-Za-z]*+\d++")
_LONG_RUN = LazyPattern(r"[A-Za-z0-9]{20}")
_UUID = LazyPattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_secret_value(value: str, name: str, kind: NameKind, syntax: Syntax) -> bool:
    """Return whether `value`, attached by `syntax` to a `name` of that `kind`, is a secret."""
    value = value[:SAMPLE_LENGTH]
    if len(value) < MIN_SECRET_LENGTH:
        return False
    if kind is NameKind.POSSIBLE_KEY:
        is_secret = _is_random_key(value, name)
    elif syntax is Syntax.STRING:
        is_secret = _is_secret_string(value, name, kind)
    elif syntax is Syntax.SETTING:
        is_secret = _is_secret_setting(value, kind)
    elif syntax is Syntax.SENTENCE:
        is_secret = len(value) >= 8 and has_random_run(value) and _is_secret_word(value, kind)
    elif syntax is Syntax.ADJACENT:
        is_secret = _is_secret_word(value, kind) and not is_slug(value)
    else:
        is_secret = _is_secret_word(value, kind) or (
            syntax is Syntax.LINE and kind is NameKind.PASSWORD and _is_passphrase(value, name)
        )
    return is_secret and not is_placeholder(value) and not _LOCATION.regex.match(value)


def is_placeholder(value: str) -> bool:
    """Return whether `value` stands for a secret, as `${TOKEN}`, `<key>` and `****` do."""
    value = value[:SAMPLE_LENGTH]
    if REDACTED in value or _VARIABLE_REFERENCE.regex.fullmatch(value):
        return True
    return bool(_PLACEHOLDER.regex.search(value)) and not has_random_run(value)


def is_credential(value: str) -> bool:
    """Return whether `value`, which follows `Bearer` or a prefix, is more than a word or slug."""
    value = value[:SAMPLE_LENGTH]
    patterns = (_MIXED_DIGITS, _STRAY_CAPITAL, _LONG_RUN)
    return any(pattern.regex.search(value) for pattern in patterns) and not is_placeholder(value)


def is_header_credential(value: str) -> bool:
    """Return whether `value`, which follows `Authorization: Basic` or the like, is not prose."""
    value = value[:SAMPLE_LENGTH]
    is_word = value.isalpha() and (value[1:].islower() or value.isupper())
    is_text = is_word or (_is_status_identifier(value) and not _looks_generated(value))
    return len(value) >= 6 and not is_text and not is_placeholder(value)


def is_slug(value: str) -> bool:
    """Return whether `value` is three or more words and numbers, joined as in a branch name."""
    return bool(_SLUG.regex.fullmatch(value))


def is_prose(text: str) -> bool:
    """Return whether the unquoted `text` holds a word that is typical of a message."""
    words = text.lower().split()
    return any(
        word.strip(".,()") in vocabulary
        for vocabulary in (_STATUS_WORDS, _FUNCTION_WORDS)
        for word in words
    )


def _is_random_key(value: str, name: str) -> bool:
    if len(value) < 16 or " " in value or _is_expression(value):
        return False
    if _UUID.regex.fullmatch(value):  # An identifier, except in the environment.
        return name.isupper()
    if _LONG_RUN.regex.search(value):
        patterns = (_MIXED_DIGITS, _STRAY_CAPITAL, _DIGIT_BEFORE_LETTER)
        return any(pattern.regex.search(value) for pattern in patterns)
    return has_random_run(value) and ":" not in value and not value.islower()


def _is_secret_string(value: str, name: str, kind: NameKind) -> bool:
    is_random_word = " " not in value.strip() and has_random_run(value)
    if _is_status(value) or (_CODE_BETWEEN_STRINGS.regex.match(value) and not is_random_word):
        return False
    if " " in value and "cookie" not in name.lower():
        return kind is NameKind.PASSWORD and not _is_message(value)
    if kind is NameKind.PASSWORD:
        # A constant often holds the name of a field or a variable.
        is_name = value.isupper() or value.lower() == name.lower()
        return not (is_name and _is_secret_identifier(value)) and not _is_version_range(value, name)
    if kind is NameKind.POSSIBLE_PASSWORD:
        return _is_secret_word(value, kind) or _is_passphrase(value, name)
    if len(value) < 8 or _MEASUREMENT.regex.fullmatch(value):
        return False
    if kind is NameKind.TOKEN:
        return _looks_generated(value) or not _is_secret_identifier(value)
    return _is_secret_word(value, kind)


def _is_secret_setting(value: str, kind: NameKind) -> bool:
    if _is_status(value) or (_LOOKUP.regex.match(value) and not has_random_run(value)):
        return False
    if value.isupper() and _is_secret_identifier(value):  # The name of another variable.
        return False
    if kind is NameKind.PASSWORD:
        return True
    if _MEASUREMENT.regex.fullmatch(value):
        return False
    if kind is not NameKind.TOKEN and _is_status_identifier(value):
        return _looks_generated(value)
    return len(value) >= (6 if kind is NameKind.POSSIBLE_PASSWORD else 8)


def _is_secret_word(value: str, kind: NameKind) -> bool:
    """Unquoted, a plain word may be a variable, so a secret needs a digit or a symbol."""
    is_password = kind in (NameKind.PASSWORD, NameKind.POSSIBLE_PASSWORD)
    if len(value) < (6 if is_password else 8) or " " in value:
        return False
    if value.isalpha() and value.islower():
        return False
    if _is_expression(value) or _MEASUREMENT.regex.fullmatch(value):
        return False
    if _IDENTIFIER.regex.fullmatch(value) and ("_" in value or "." in value):
        return has_random_run(value)
    if _looks_generated(value):
        return not _TYPE_NAME.regex.fullmatch(value)
    if is_password or len(value) >= 16:
        return bool(_DIGIT_OR_SYMBOL.regex.search(value, 1)) and not _is_status(value[:-1])
    return bool(_DIGIT_BEFORE_LETTER.regex.search(value)) and value.isalnum()


def _is_passphrase(value: str, name: str) -> bool:
    """Return whether `value` is words that are neither a message, a variable nor a type."""
    if len(value) < 6 or not value.isascii():
        return len(value) >= 6 and " " not in value and name.isascii()
    if _DOTTED_WORDS_WITH_DIGITS.regex.fullmatch(value):
        return not (_LOOKUP.regex.match(value) or is_secret_name(value.rpartition(".")[2]))
    if not re.sub("[-_ ]", "", value).isalnum() or value.isupper():
        return False
    words = [word.lower() for word in _WORD.regex.findall(value)]
    is_camel_case = value.isalpha() and len(words) > 1
    return not (
        (is_camel_case and (value[0].islower() or not _COMMON_WORDS.isdisjoint(words)))
        or is_prose(" ".join(words))
        or _TYPE_NAME.regex.fullmatch(value)
        or all(word in _COMMON_WORDS or _INFLECTED_WORD.regex.fullmatch(word) for word in words)
        or _MEASUREMENT.regex.fullmatch(value.partition(" ")[0])
    )


def _is_message(value: str) -> bool:
    words = set(_WORD.regex.findall(value.lower()))
    is_sentence = value[0].isupper() and not words.isdisjoint(_FUNCTION_WORDS)
    return (is_sentence or not words.isdisjoint(_STATUS_WORDS)) and not has_random_run(value)


def _is_status(value: str) -> bool:
    return _STATUS_WORDS.issuperset(value.lower().rstrip(".,;").split("-"))


def _is_status_identifier(value: str) -> bool:
    words = _WORD.regex.findall(value.lower())
    return bool(_IDENTIFIER.regex.fullmatch(value)) and not _STATUS_WORDS.isdisjoint(words)


def _is_secret_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.regex.fullmatch(value)) and is_secret_name(value)


def _is_version_range(value: str, name: str) -> bool:
    """Return whether `value` is the version of a package such as `generate-password`."""
    return "-" in name and "." in value and bool(_MEASUREMENT.regex.fullmatch(value))


def _is_expression(value: str) -> bool:
    return bool(_EXPRESSION.regex.fullmatch(value)) and not has_random_run(value)


def _looks_generated(value: str) -> bool:
    return bool(_MIXED_DIGITS.regex.search(value)) or len(_STRAY_CAPITAL.regex.findall(value)) >= 3


def has_random_run(value: str) -> bool:
    """Return whether `value` has a run that changes between cases and digits too often for words.

    `Xk29fjq1` has four segments in eight characters; `b64decode` has three in nine.
    """
    for run in _ALPHANUMERIC_RUN.regex.findall(value):
        segment_count = len(_SEGMENT.regex.findall(run))
        if segment_count >= 4 and (len(run) < 2.8 * segment_count or _is_long_hex(run)):
            return True
    return False


def _is_long_hex(run: str) -> bool:
    return len(run) >= 16 and not run.lower().strip("0123456789abcdef")
