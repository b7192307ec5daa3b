"""Secrets that are nested under a label: YAML blocks, and arrays or objects of secrets."""

import re

from mcpolly.events.redaction.heuristics import Syntax, is_placeholder, is_secret_value
from mcpolly.events.redaction.labels import Label
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.secret_names import (
    DEFINITE_KINDS,
    NameKind,
    is_attribute_name,
    is_collection_name,
)
from mcpolly.events.redaction.spans import Span
from mcpolly.events.redaction.value_scanner import NEWLINE, QUOTE, WORD_IN_TEXT

_BLOCK_HEADER = LazyPattern(rf"(?P<scalar>[|>][-+\d]{{0,2}}(?: #[^\n\\]{{0,80}})?)?(?={NEWLINE})")
_INDENTED_LINE = LazyPattern(
    r"(?:\r?\n)++(?P<indent>[ \t]*+)(?P<content>[^\r\n]++)"
    rf"""|{NEWLINE}++(?P<escaped_indent> *+)(?P<escaped_content>(?:[^\\"\n]++|\\++[^\\nr"])++)"""
)
_FLOW_TOKEN = LazyPattern(r""""[^"\n]*+"|'[^'\n]*+'|(?P<open>[\[{])|(?P<close>[\]}])""")
# A value that is not a key, with the key before it if there is one.
_LEAF = LazyPattern(
    rf"""(?: {QUOTE}?+(?P<key>[\w.-]++){QUOTE}?+\ ?(?::(?=[\s"'\\])|=(?=[\ "'\\]))\ *+ )?+
         (?: {QUOTE}(?P<quoted>[^"'`\\\n]*+){QUOTE}?+
           | (?P<unquoted>(?![\[{{,]){WORD_IN_TEXT.source}) )?""",
    re.VERBOSE,
)


def find_nested_spans(text: str, label: Label) -> tuple[list[Span], int] | None:
    """Return the secrets in the block or collection after `label`, and the offset of its end.

    Return None if the value after `label` is neither.
    """
    start = label.value_start
    if label.form not in ("assignment", "pair") or text[start] not in "|>\r\n\\[{":
        return None
    is_collection = is_collection_name(label.name) and label.kind in DEFINITE_KINDS
    if is_collection and text[start] in "[{":
        end = _scan_flow_collection(text, start)
        return _find_leaves(text, (start, end), label, groups=("quoted",)), end
    header = _BLOCK_HEADER.regex.match(text, start)
    # In code, a colon at the end of a line opens a block too: `if not secrets:`.
    starts_line = not label.line_prefix.rpartition('"')[2].strip(" \t-.")
    is_yaml_key = label.form == "pair" or (starts_line and label.separator.startswith(":"))
    if not (header and (header["scalar"] or is_yaml_key)):
        return None
    if not (lines := _scan_block(text, header.end(), label)):
        return None
    block_start, block_end = lines[0][0], lines[-1][1]
    first_line = text[block_start : lines[0][1]]
    if header["scalar"] and label.kind in DEFINITE_KINDS:
        is_secret = not is_placeholder(first_line)
    elif is_collection:
        groups = ("quoted", "unquoted")
        return _find_leaves(text, (block_start, block_end), label, groups), block_end
    else:
        is_secret = is_secret_value(first_line, label.name, label.kind, Syntax.ADJACENT)
        block_end = block_end if header["scalar"] else lines[0][1]
    return [(block_start, block_end)] if is_secret else [], lines[-1][1]


def _scan_flow_collection(text: str, start: int) -> int:
    """Return the offset after the bracket that closes the one at `start`."""
    depth = 0
    for token in _FLOW_TOKEN.regex.finditer(text, start):
        depth += bool(token["open"]) - bool(token["close"])
        if depth == 0:
            return token.end()
    return len(text)


def _scan_block(text: str, position: int, label: Label) -> list[Span]:
    """Return the span of each line after `position` that is indented more than `label`."""
    label_indent = len(label.line_prefix) - len(label.line_prefix.lstrip(" \t-"))
    lines: list[Span] = []
    while line := _INDENTED_LINE.regex.match(text, position):
        if len(line["indent"] or line["escaped_indent"] or "") <= label_indent:
            break
        lines.append(line.span(line.lastgroup or 0))
        position = line.end()
    return lines


def _find_leaves(text: str, span: Span, label: Label, groups: tuple[str, ...]) -> list[Span]:
    """Find the values of the `_LEAF` `groups` in `span` that are secrets, and not their names."""
    kind = NameKind.PASSWORD if label.kind is NameKind.GENERIC else label.kind
    return [
        leaf.span(group)
        for leaf in _LEAF.regex.finditer(text, *span)
        if (group := leaf.lastgroup or "") in groups
        and is_secret_value(leaf[group], label.name, kind, Syntax.ADJACENT)
        and not is_attribute_name(leaf["key"] or "")
    ]
