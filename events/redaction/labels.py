"""Find the labels in a text: a secret name and the separator between it and a value."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from mcpolly.events.redaction.heuristics import Syntax
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.secret_names import (
    MAX_NAME_LENGTH,
    NON_ASCII_NAMES,
    NameKind,
    classify_name,
    is_collection_name,
    is_function_name,
)
from mcpolly.events.redaction.value_scanner import GAP, NEWLINE, QUOTE

ASCII_KEYWORDS = (
    *("pass", "pw", "secret", "token", "key", "auth", "credential", "cookie"),
    *("sig", "_pat", "identified"),
)


def _build_keyword_pattern(keyword: str) -> LazyPattern:
    """Build a pattern for `keyword` that skips its commonest uses: paths, words, sentences."""
    in_sentence = rf"(?<= {keyword})(?<!env {keyword}) (?!is |value|by |with )[a-z]++(?![^ ,.;])"
    return LazyPattern(rf"{keyword}(?![/.]|(?:ed|ing|es|or|n|nal)\b|{in_sentence})")


# Every label holds one of these keywords, in lower case.
KEYWORD_PATTERNS = {
    keyword: _build_keyword_pattern(keyword) for keyword in ASCII_KEYWORDS + NON_ASCII_NAMES
}
NAME_CHARACTERS = string.ascii_letters + string.digits + "_-"


class Label(NamedTuple):
    """A secret name in a text, with its context."""

    prefix: str  # The text before the name, with `\r` for an escaped newline.
    name: str
    separator: str
    form: str  # The group of `_SEPARATOR` that matched.
    kind: NameKind
    syntax: Syntax  # Of an unquoted value.
    value_start: int

    @property
    def line_prefix(self) -> str:
        """The part of `prefix` that is on the name's line."""
        return self.prefix.rpartition("\n")[2].rpartition("\r")[2]


_SPACE = rf"(?:[ \t]|{NEWLINE}){{0,60}}+"
_FIELD_SEPARATOR = rf"{QUOTE}?+,?+{_SPACE}{QUOTE}?+(?<![a-z0-9_-])"
_OTHER_FIELD = (
    rf"(?![a-z]{{0,12}}(?:name|key))[\w-]{{1,20}}+{QUOTE}?\ ?[:=]\ ?{QUOTE}?[\w-]{{1,30}}+"
)
_VALUE_FIELD = (
    rf"(?:[a-z]{{0,12}}?value{QUOTE}?{GAP}[:=]|(?:--type\ \w{{1,20}}\ )?--value[=\ ]){GAP}"
)
_SEPARATOR = rf"""
    (?: (?P<assignment>
          (?> :\ ?&?[a-z]{{3,12}}(?:\[str\]|\ \|\ none)?(?=\ =\ ) | {QUOTE}? ) (?:\]|\*\*)? {GAP}
          (?: [:?]= | => | =(?!=\ ) | :(?!:)(?:\*\*(?=\ ))? | ： | %3[ad] ) {GAP}
          (?:!!str\ |&\w{{1,40}}\ (?=\S))? )
      | (?P<pair> {_FIELD_SEPARATOR}(?:{_OTHER_FIELD}{_FIELD_SEPARATOR}){{0,2}}?{_VALUE_FIELD} )
      | (?P<element>
          (?: </(?:name|key)>{_SPACE}<(?:value|string)
            | {QUOTE}?(?:\ [\w:-]{{1,30}}+={QUOTE}[^"'<>]{{0,200}}+["']){{0,4}}+ )
          >{_SPACE}(?:<value>|<!\[cdata\[)? )
      | (?P<argument> (?:{QUOTE},{_SPACE}|\(|{QUOTE}\)\.fill\(|\ (?:\|\||\?\?)\ )(?={QUOTE}) )
      | (?P<cell> (?:`|\*\*)?{GAP}[|│]{GAP} )
      | (?P<verb> \ is:?\ |\ (?:with\ \w{{1,40}}\ )?by\ |[是为為は]\ ?
                | \ for\ (?:user\ )?[\w.@-]{{1,40}}+:\ (?=\S) )
      | (?P<space> [\ \t]{{1,40}}+(?![a-z]{{1,3}}\ |-) ) )
    # Calls fill tracebacks, and are cheapest to reject here.
    (?=\S|\r?\n)(?![a-z_]{{1,30}}+\.[a-z_.]{{1,60}}+\()"""
# What follows a keyword, in lower case. One pattern serves all keywords: it is slow to compile.
_LABEL_END = LazyPattern(rf"(?P<name_end>[a-z0-9_-]{{0,24}}+){_SEPARATOR}", re.VERBOSE)

# Each label in a word costs a classification of the rest of the word, so their number is bounded.
_WORD = LazyPattern(r"[^\s,;&\\%]{1,100}+")
_MAX_LABELS_PER_WORD = 5

# These match the end of the text before a name.
_ESCAPE_SEQUENCE = LazyPattern(r"\\[rt]|%[0-9A-Fa-f]{2}|\[[\d;]*m")
_DIRECTIVE = LazyPattern(r"\b(?:ENV|ARG|setenv|setx|set(?: -\w+)?|login \S+)\s+(?:\S*[./:])?$")
_START_TAG = LazyPattern(r"""<(?:[\w:.-]*+|[^<>]*=\\*+["'][\w.]*+|(?:name|key)>[\w./]*+)$""")
_KEY_ADJECTIVES = ("api ", "access ", "secret ", "private ", "license ", "api.")
_DEFINITION_CALLS = ("define(", "etenv(", "putenv(", "setProperty(")
_QUERY_SEPARATORS = ("?", "&", ";")
_PASSWORD_DIRECTIVES = ("requirepass", "masterauth", "-storepass", "-keypass")


def find_labels(text: str, lowercase_text: str, keyword: str) -> Iterator[Label]:
    """Yield each label in `text` that holds `keyword`.

    `lowercase_text` is `text` in lower case, with the same offsets.
    """
    search_keyword = KEYWORD_PATTERNS[keyword].regex.search
    position = word_end = label_count = 0
    while keyword_match := search_keyword(lowercase_text, position):
        position = keyword_match.end()
        if not (match := _LABEL_END.regex.match(lowercase_text, position)):
            continue
        if position > word_end:
            word = _WORD.regex.match(text, position)
            word_end, label_count = word.end() if word else position, 0
        label_count += 1
        position = match.end("name_end")
        if label_count > _MAX_LABELS_PER_WORD:
            position = max(position, word_end)
        elif label := _parse_label(text, match, keyword):
            yield label


def _parse_label(text: str, match: re.Match[str], keyword: str) -> Label | None:
    name_end = match.end("name_end")
    window = text[max(0, name_end - MAX_NAME_LENGTH) : name_end]
    if "\\" in window or "%" in window or "[" in window:
        window = _ESCAPE_SEQUENCE.regex.sub(" ", window).replace("\\n", "\r")
    if keyword in NON_ASCII_NAMES:
        prefix = window[: match.start() - len(keyword) - name_end]
    else:
        prefix = window.rstrip(NAME_CHARACTERS)
    name = window[len(prefix) :]
    separator = text[name_end : match.end()]
    if (kind := _classify_label(prefix, name, separator)) is None:
        return None
    form = match.lastgroup or ""
    if form == "space":
        is_quoted = text.startswith(("'", '"', "\\"), match.end())
        syntax = _get_syntax_after_space(prefix, name, kind, is_quoted=is_quoted)
    else:
        syntax = _get_syntax(prefix, name, separator, form, kind)
    return Label(prefix, name, separator, form, kind, syntax, match.end()) if syntax else None


def _classify_label(prefix: str, name: str, separator: str) -> NameKind | None:
    """Classify `name`, by its context where the name alone is ambiguous."""
    if name in ("PASS", "Pass") and separator[0] != "=":  # A test runner's verdict.
        return None
    if kind := classify_name(name):
        return kind
    is_query_parameter = separator == "=" and prefix.endswith(_QUERY_SEPARATORS)
    match name.lower():
        case "identified" if separator.endswith(" BY " if name.isupper() else " by "):
            return NameKind.PASSWORD
        case "passe" if prefix.lower().endswith("mot de "):
            return NameKind.PASSWORD
        case "key" if prefix.lower().endswith(_KEY_ADJECTIVES):
            return NameKind.TOKEN
        case "key" | "--key" if is_query_parameter or name != "key" or prefix.endswith("."):
            return None if name == "Key" or prefix.endswith("self.") else NameKind.POSSIBLE_KEY
        case lowercase_name if is_query_parameter and lowercase_name.endswith(("sig", "signature")):
            return NameKind.TOKEN
    return None


def _get_syntax(prefix: str, name: str, separator: str, form: str, kind: NameKind) -> Syntax | None:
    """Return the syntax of the value after `separator`, or None if `name` labels no value."""
    is_option = name.startswith("-")
    match form:
        case "assignment" if separator == "=":
            is_setting = is_option or name.isupper() or prefix.endswith(_QUERY_SEPARATORS)
            return Syntax.SETTING if is_setting else Syntax.INLINE
        case "assignment":
            # A host and its port, an image and its tag, or a part of an AWS resource name.
            is_address = prefix.endswith(("/", "@")) or (prefix[-1:], name) == (":", "secret")
            is_sphinx_role = separator == " :"
            return None if (is_address and separator == ":") or is_sphinx_role else Syntax.INLINE
        case "pair":
            return Syntax.SETTING
        case "element":
            is_element = _START_TAG.regex.search(prefix) and not separator.endswith("> ")
            return Syntax.STRING if is_element else None
        case "argument" if separator == "(" and is_function_name(name):
            return None
        case "argument" if is_option or prefix[:-1].endswith(_DEFINITION_CALLS):
            return Syntax.SETTING
        case "verb" if name.lower() == "identified":
            return Syntax.SETTING if name.isupper() else Syntax.ADJACENT
        case "verb" if kind is not NameKind.PASSWORD:
            return Syntax.SENTENCE
    return Syntax.ADJACENT


def _get_syntax_after_space(
    prefix: str, name: str, kind: NameKind, *, is_quoted: bool
) -> Syntax | None:
    """Return the syntax of the word after `name`, or None if `name` is a word of a sentence."""
    if name.startswith("--") or name in _PASSWORD_DIRECTIVES:
        return Syntax.ADJACENT if is_collection_name(name) else Syntax.SETTING
    if is_quoted and kind is NameKind.PASSWORD:
        is_sql = name == "PASSWORD" or prefix.endswith(("with ", "encrypted ", "login "))
        return Syntax.SETTING if is_sql else Syntax.ADJACENT
    if directive := _DIRECTIVE.regex.search(prefix):
        is_netrc = name == "password" and directive[0].startswith("login") and "machine " in prefix
        return Syntax.SETTING if is_netrc or name.isupper() else Syntax.ADJACENT
    if name.startswith("-") or (name == "password" and prefix.rstrip(" \t").endswith("\n")):
        return Syntax.ADJACENT
    is_specific = kind in (NameKind.PASSWORD, NameKind.TOKEN) and name.lower() != "secret"
    return Syntax.SENTENCE if is_specific else None
