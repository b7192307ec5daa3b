r"""Secrets among the arguments of a command, where the program gives an option its meaning.

A command is read once, into a copy of the same length in which `\0` fills the gaps between its
arguments. The patterns then need no knowledge of quoting, and also apply to an argv list.
"""

import re
from collections.abc import Iterator

from mcpolly.events.redaction.heuristics import is_credential, is_placeholder
from mcpolly.events.redaction.lazy_pattern import LazyPattern
from mcpolly.events.redaction.spans import Span
from mcpolly.events.redaction.value_scanner import (
    AFTER_CLOSING_QUOTE,
    ESCAPES,
    NEWLINE,
    build_word_start,
)

# A command inside a quoted argument of another is read again, so the depth is bounded.
_MAX_NESTING = 3
_OPTION_MARKERS = (" -", "\t-", '"-', "'-", "-cli ", "-SecureString")

_OPENING_QUOTE = rf"""(?:\$?{ESCAPES}["'])?"""
_SECRET = r"(?P<secret>[^\0]++)"
_ARGUMENT = r"\0++[^\0]++"
_OPERAND = r"\0++[^\0-][^\0]*+"
_NEXT = rf"""(?:(?:{ESCAPES}["'])?\0++(?!-)|=)"""
_ATTACHED_OR_NEXT = rf"{_NEXT}?+"
_NOT_A_PORT = r"(?![\d.]+:\d)"
_USER = r"[^\0:]*+"


def _build_option(option: str, value: str = _SECRET) -> str:
    return rf"(?<!\0)\0++{_OPENING_QUOTE}(?:{option}){value}"


_SHORT_PASSWORD = _build_option(rf"-p{_ATTACHED_OR_NEXT}{_NOT_A_PORT}")
_SEPARATE_PASSWORD = _build_option(rf"-p{_NEXT}{_NOT_A_PORT}")
# The names of programs, separated by `|`, and the expressions for their secret arguments.
_PROGRAMS = {
    "curl": [
        _build_option(
            rf"-[a-zA-Z]{{0,8}}u{_ATTACHED_OR_NEXT}|-U{_ATTACHED_OR_NEXT}|--(?:proxy-)?user{_NEXT}",
            rf"""(?:{_OPENING_QUOTE}(?P<token>[\w.~+/=-]{{8,}}+):{_OPENING_QUOTE}(?![^\0])
                  |{_USER}:{_SECRET})""",
        ),
        _build_option(rf"(?:-b|--cookie){_NEXT}(?=[^\0=]++=)"),
    ],
    "http|https": [_build_option(rf"-a{_NEXT}{_USER}:")],
    "mysql|mariadb": [
        # Not what `find` or a compiler takes after a directory of that name.
        _build_option(
            r"-p(?![\d.]+:|(?:rint[0f]?|rune|erm|ath|thread|edantic|ipe|arallel)(?![\w-]))"
        ),
        _build_option(r"password\0++(?=[^\0]++$)(?![a-z]++$)"),
    ],
    "mongo|cqlsh|cypher-shell": [_SEPARATE_PASSWORD],
    "redis-cli|valkey-cli": [_build_option(rf"(?:-a|--pass|AUTH|auth){_NEXT}")],
    "sqlcmd|bcp|ipmitool|mosquitto_pub|mosquitto_sub": [_build_option(rf"-P{_ATTACHED_OR_NEXT}")],
    "sqlplus|sqlldr": [
        rf"""^(?:\0++-\w++)*+\0++{_OPENING_QUOTE}(?:userid=)?\w++/
             (?P<secret>[^\0]+(?=@)|[^\0]++)"""
    ],
    "sshpass": [rf"^(?:\0++-v)?\0++-p{_ATTACHED_OR_NEXT}{_SECRET}"],
    "docker login|podman login|skopeo login|oras login|registry login": [_SHORT_PASSWORD],
    "az login|oc login|cf login": [_SHORT_PASSWORD],
    "twine upload": [_SEPARATE_PASSWORD],
    "ldap": [_build_option(rf"-w{_ATTACHED_OR_NEXT}")],
    "smbclient|rpcclient": [_build_option(rf"(?:-U|--user){_ATTACHED_OR_NEXT}[^\0%]*+%")],
    "openssl": [_build_option(rf"pass:|-k{_NEXT}")],
    "ssh-keygen": [_build_option(rf"-[NP]{_NEXT}")],
    "zip|unzip": [_build_option(rf"-P{_NEXT}")],
    "7z|unrar": [_build_option("-p")],
    "add-generic-password|unlock-keychain": [_build_option(rf"-[wp]{_NEXT}")],
    "htpasswd": [rf"^\0++-[a-zA-Z]*b[a-zA-Z]*+(?:{_ARGUMENT}(?=\0)){{1,5}}\0++{_SECRET}$"],
    "rabbitmqctl add_user|rabbitmqctl change_password": [rf"^{_OPERAND}\0++{_SECRET}"],
    "gh secret set": [_build_option(rf"(?:-b|--body){_NEXT}")],
    "secret set|put-secret-value|create-secret": [
        _build_option(rf"--(?:value|secret-string){_NEXT}(?!file://)")
    ],
    "ConvertTo-SecureString": [rf"^(?:\0++-String)?\0++(?!-){_SECRET}"],
}
_SECRET_PATTERNS = {
    name: [LazyPattern(source, re.VERBOSE) for source in sources]
    for names, sources in _PROGRAMS.items()
    for name in names.split("|")
}
# These name a family of programs, such as `mysqldump`, `mysql5.7` and `ldapsearch`.
_PROGRAM_FAMILIES = ("mysql", "mariadb", "mongo", "ldap", "7z")
_FAMILY_SUFFIX = r"(?:-(?:dump|admin))?[a-z_]{0,24}+(?:\d[\d.]{0,4})?"
_PROGRAM_PATTERNS = {
    name: LazyPattern(
        rf"{name}{build_word_start(name)}(?<![_-]{name})(?<!--name {name})"
        + (_FAMILY_SUFFIX if name in _PROGRAM_FAMILIES else "")
        + rf"""(?:\.exe)?(?=[ \t]|\\++[\r\nn]|{ESCAPES}["'],)"""
    )
    for name in _SECRET_PATTERNS
}

_GAP = r"(?:[ \t]|\\++\r?\n|\\{3,}+n(?:\\++t)*+)++"
_QUOTED = rf"""
    (?P<escapes>{ESCAPES})
    (?: "(?:[^\\"]++|(?P=escapes)\\(?P=escapes)[\\"]|\\++(?!"))*+(?P=escapes)"
      | '[^']*+(?:'\\++''[^']*+){{0,20}}+' )"""
_SHELL_ARGUMENT = LazyPattern(
    rf"""{_GAP}(?P<argument>(?:
          [^\s"'`;|&()<>$\\\x1b]++
        | [$<]\((?:[^()]|\([^()]{{0,100}}+\)){{0,400}}+\) | (?<=[ =])`[^`\n]{{0,400}}+` | >&\d
        | (?:(?<=[\s=:$])|(?<=-[a-zA-Z])|(?!{ESCAPES}["']{AFTER_CLOSING_QUOTE})){_QUOTED}
        | (?<=[\s=:])["'][^\n"']*+\Z
        | (?!{NEWLINE}|</)(?:[$<>]|\\++[^\\"'\r\n]|\\\\(?=\s))
        | (?<=\S)[;|&()](?=[^\s;|&]{{0,40}}?\d)(?!\d>) | (?<=\w)["'`](?=\w)
      )++)""",
    re.VERBOSE,
)
_LIST_ITEM = LazyPattern(
    rf"""(?:\\*+["'])?,(?:\s|{NEWLINE})*+(?P<argument>{_QUOTED})""", re.VERBOSE
)
# The text before a program's name, when a path that is an argument of another program ends with it.
_DIRECTORY_ARGUMENT = LazyPattern(r"(?<!sudo)(?<!exec)(?<=[\w.])[ \t]+[^\s;|&]*(?<!bin)(?<!\s\.)/$")
_ENCLOSING_QUOTE = LazyPattern(rf"""\$?({ESCAPES}["'])""")

_WORD = r"""(?:'[^'\n]{1,200}+'|\\*+"[^"\n]{1,200}+"|[^\s|"']{1,200}+)"""
_READS_SECRET = r"""(?: sudo(?:\ -[a-zA-Z])?\ -k?S | (?:sudo\ )?(?:chpasswd|passwd|kinit)\b
    | [^|\n]{0,120}?(?:--password-stdin|--with-token|\ secrets?\ (?:set|put|create)\ ) )"""
_PIPED_SECRET = LazyPattern(
    rf"""(?:echo(?:\ -[ne]{{1,2}})?|printf(?:\ \S{{0,32}}%s\S{{0,64}})?)\ (?P<secret>{_WORD})
         \ ?\|\ ?{_READS_SECRET}""",
    re.VERBOSE,
)


def may_hold_command(text: str) -> bool:
    """Return whether `text` has an option, or a program whose secret needs none."""
    if "-" in text and any(marker in text for marker in _OPTION_MARKERS):
        return True
    return "sql" in text or ("_" in text and "rabbitmqctl" in text)


def find_command_spans(text: str) -> Iterator[Span]:
    """Yield the span of each secret argument of the commands in `text`."""
    commands: list[_Command] = []
    for name, program in _find_programs(text):
        offset = program.end()
        commands = [command for command in commands if command.end > offset]
        command = next((command for command in commands if command.has_gap_at(offset)), None)
        if command is None and len(commands) < _MAX_NESTING:
            command = _Command(offset, _mask_gaps(text, offset))
            commands.append(command)
        if command is not None:
            yield from command.find_spans(name, program)


def find_argv_spans(text: str) -> Iterator[Span]:
    r"""Yield the span of each secret in `text`, which is a list of arguments joined by `\0`."""
    command = _Command(0, text)
    for name, program in _find_programs(text.replace("\0", " ")):
        if command.has_gap_at(program.end()):
            yield from command.find_spans(name, program)


def find_piped_spans(text: str) -> Iterator[Span]:
    """Yield the span of each secret in `text` that is piped to a program such as `sudo -S`."""
    for match in _PIPED_SECRET.regex.finditer(text):
        start, end = _strip_quotes(text, match.start("secret"), *match.span("secret"))
        if not is_placeholder(text[start:end]):
            yield start, end


class _Command:
    """The `arguments` that begin at offset `start` of a text, with their gaps masked."""

    def __init__(self, start: int, arguments: str) -> None:
        self.start = start
        self.end = start + len(arguments)
        self.arguments = arguments
        self.searched_programs: set[str] = set()

    def has_gap_at(self, offset: int) -> bool:
        """Return whether `offset` is between two arguments, as opposed to inside one."""
        return self.arguments.startswith("\0", offset - self.start)

    def find_spans(self, name: str, program: re.Match[str]) -> Iterator[Span]:
        """Yield the secrets of the program `name`, which the command runs at `program`."""
        if name in self.searched_programs:
            return
        self.searched_programs.add(name)
        offset = program.end()
        arguments = self.arguments[offset - self.start :]
        for pattern in _SECRET_PATTERNS[name]:
            for match in pattern.regex.finditer(arguments):
                start, end = match.span(match.lastgroup or 0)
                argument_start = arguments.rfind("\0", 0, start) + 1
                start, end = _strip_quotes(arguments, argument_start, start, end)
                is_secret = is_credential if match.lastgroup == "token" else _is_password
                value = arguments[start:end]
                if is_secret(value) and not _is_option_of_other_program(program, value):
                    yield offset + start, offset + end


def _find_programs(text: str) -> list[tuple[str, re.Match[str]]]:
    programs = (
        (name, match)
        for name, pattern in _PROGRAM_PATTERNS.items()
        if name in text
        for match in pattern.regex.finditer(text)
    )
    return sorted(programs, key=lambda program: program[1].end())


def _is_password(value: str) -> bool:
    return bool(value) and not is_placeholder(value)


def _is_option_of_other_program(program: re.Match[str], value: str) -> bool:
    """Return whether `program` is a directory and `value` an option: `ls /var/lib/mysql -plah`."""
    text = program.string
    if not (value.isalpha() or len(value) < 6) or text[program.start() - 1] != "/":
        return False
    window_start = max(0, program.start() - 200)
    is_argument = _DIRECTORY_ARGUMENT.regex.search(text, window_start, program.start())
    return bool(is_argument) and not text.startswith((" -u", " -h"), program.end())


def _mask_gaps(text: str, position: int) -> str:
    r"""Copy the arguments at `position`, to the end of their command, with `\0` in their gaps."""
    pattern = _LIST_ITEM if _LIST_ITEM.regex.match(text, position) else _SHELL_ARGUMENT
    parts: list[str] = []
    while match := pattern.regex.match(text, position):
        parts += "\0" * (match.start("argument") - position), match["argument"]
        position = match.end()
    return "".join(parts)


def _strip_quotes(text: str, argument_start: int, start: int, end: int) -> Span:
    """Narrow a secret's span to exclude its own quotes, or those of its whole argument."""
    if quote := _ENCLOSING_QUOTE.regex.match(text, start, end):
        if quote.end() < end or start == argument_start:
            start = quote.end()
    else:
        quote = _ENCLOSING_QUOTE.regex.match(text, argument_start, start)
    if quote and text.endswith(quote[1], start, end):
        end -= len(quote[1])
    return start, end
