"""Classify the name of a variable, field, header or option by the secret that it implies."""

import re
from enum import Enum, auto
from functools import lru_cache

from mcpolly.events.redaction.lazy_pattern import LazyPattern

MAX_NAME_LENGTH = 64


class NameKind(Enum):
    """What a name implies about its value."""

    PASSWORD = auto()  # Chosen by a person, so it may be a plain word: `db_password`.
    TOKEN = auto()  # Generated, so it is long: `api_key`.
    GENERIC = auto()  # Also names modes and lexer tokens: `auth`, `token`.
    POSSIBLE_PASSWORD = auto()  # Often something else: `pass`, `lint_pass`.
    POSSIBLE_KEY = auto()  # A secret only if the value looks random: `mailgun_key`.


DEFINITE_KINDS = (NameKind.PASSWORD, NameKind.TOKEN, NameKind.GENERIC)

NON_ASCII_NAMES = (
    *("密码", "密碼", "口令", "密钥", "密鑰", "秘钥", "令牌", "パスワード", "비밀번호"),
    *("пароль", "contraseña", "hasło", "lösenord", "şifre"),
)

# The patterns below match a name in snake case, without its digits.
_WORD = LazyPattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_QUALIFIER = r"""
    (?:_(?: value|base|data|string|header|confirm(?:ation)?|prod(?:uction)?|dev(?:elopment)?
          | stag(?:e|ing)|test|qa|local|live|old|new|primary|secondary|backup|plain(?:text)?|raw|b
    )){0,2}$"""
_PASSWORD = rf"""
    (?: pass_?(?:words?|wd|phrase|code|wort) | secrets? | secret_?key | (?:^|_)passe(?<=de_passe)
      | (?: db|database|mysql|pg|postgres|mongo|redis|smtp|mail|ftp|ssh|admin|root|user|proxy|ldap
          | store|key|require|login|auth|rabbitmq|vnc|wifi|sudo|become
        )_?(?:pass|pwd?)
      | masterauth
    ){_QUALIFIER}"""
_TOKEN = rf"""
    (?: [a-z]_?token | (?:access|refresh|api|auth)_?tokens | authorization
      | [a-z]_?(?:credentials?|cookies?) | (?:github|gh|gitlab|azure|devops)_pat
      | (?: api|secret|access|private|signing|encryption|master|account|auth|app|admin|client
          | license|subscription|service|role|shared|hmac|jwt|ssh|openai|anthropic|stripe
        )_?keys?
    ){_QUALIFIER}"""
_KIND_PATTERNS = {
    NameKind.PASSWORD: LazyPattern(_PASSWORD, re.VERBOSE),
    NameKind.TOKEN: LazyPattern(_TOKEN, re.VERBOSE),
    NameKind.GENERIC: LazyPattern(
        rf"(?:^|_)(?:token|auth|cookies?|credentials?){_QUALIFIER}", re.VERBOSE
    ),
    NameKind.POSSIBLE_PASSWORD: LazyPattern(
        rf"(?:^|_)(?:pass|pwd?){_QUALIFIER} | (?:^|_)passw(?:or)?d_", re.VERBOSE
    ),
    NameKind.POSSIBLE_KEY: LazyPattern(
        rf"[a-z]_keys?{_QUALIFIER} | (?:^|_)(?:token|secret|api_?key)_", re.VERBOSE
    ),
}
# Flags; the tokens of parsers, language models and pagination; the keys of databases and caches.
_NON_SECRET_NAME = LazyPattern(
    rf"""^(?:is|has|use|needs|requires?|allow|max|min|num|no|skip)_(?!pass$)
      | (?:^|_)(?: page|next|prev|last|first|per|continuation|pagination|starting|forward|backward
                 | sync|progress|idempotency|lock|change|sequence|cancel|cancellation
                 | start|stop|end|eos|bos|pad|unk|sep|cls|mask|design
                 | input|output|total|prompt|completion
               )_?token$
      | (?:^|_)(?: public|pub|publishable|idempotency|cache|partition|primary|foreign|sort|hash|row
                 | range|object|s|file|routing|dedupe?|deduplication|unique|group|stream|index|gpg
                 | lookup|item|entity|task|job|run|trace|request|message|event|issue|project|host
                 | site|lock|shard|blob|parent|node|record|map|fingerprint|socket|correlation
               )_keys?{_QUALIFIER}
      | (?:^|_)(?:first|second|last|single|multi|one|two|render|forward|backward)_pass$""",
    re.VERBOSE,
)
# The last word of a name whose value describes a secret, and is not the secret.
_ATTRIBUTE_NAME = LazyPattern(
    r"""(?:^|_)(?: id|name|user|username|login|email|type|kind|method|mode|scheme|provider|source
                 | file|path|dir|url|uri|endpoint|host|port|domain|region|arn|ref|env|var|field
                 | count|length|len|size|limit|usage|budget|total|index|version|prefix|suffix
                 | at|in|ms|seconds|days|time|timeout|ttl|age|date|expiry|expires|expiration
                 | hash|digest|sha|fingerprint|algorithm|hasher|encoding|format|pattern|regex|re
                 | status|state|error|message|description|title|label|hint|prompt|policy|scope
                 | enabled|required|address|namespace|role|issuer|audience|chars|stdin
        )s?$""",
    re.VERBOSE,
)
_FUNCTION_NAME = LazyPattern(
    r"(?:test|check|verify|validate|hash|get|fetch|load|read|reset|forgot|change|update|rotate)_"
)
_PASSWORD_VARIABLE = LazyPattern(r"[A-Z\d_]+_(?:PASS|PWD?)(?:_?\d+)?")


def is_secret_name(name: str) -> bool:
    """Return whether `name`, such as `password` or `GITHUB_TOKEN`, marks any value as a secret."""
    return classify_name(name) in DEFINITE_KINDS


def classify_name(name: str) -> NameKind | None:
    """Return the kind of secret that `name` implies, or None if it implies none."""
    return _classify_name(name[-MAX_NAME_LENGTH:])


@lru_cache(maxsize=1024)
def _classify_name(name: str) -> NameKind | None:
    if name.lower().endswith(NON_ASCII_NAMES):
        return NameKind.PASSWORD
    words = _convert_to_snake_case(name)
    kinds = (kind for kind, pattern in _KIND_PATTERNS.items() if pattern.regex.search(words))
    kind = next(kinds, None)
    if kind is None or _NON_SECRET_NAME.regex.search(words):
        return None
    if _PASSWORD_VARIABLE.regex.fullmatch(name):
        return NameKind.PASSWORD
    return None if _ATTRIBUTE_NAME.regex.search(words) else kind


def is_attribute_name(name: str) -> bool:
    """Return whether `name`, such as `type` or `expires_at`, describes the secret beside it."""
    return bool(_ATTRIBUTE_NAME.regex.search(_convert_to_snake_case(name)))


def is_function_name(name: str) -> bool:
    """Return whether `name`, such as `check_password`, starts with a lower-case verb."""
    return name[:1].islower() and bool(_FUNCTION_NAME.regex.match(_convert_to_snake_case(name)))


def is_collection_name(name: str) -> bool:
    """Return whether the secret name `name` is a plural, such as `secrets` or `api_keys`."""
    return name.lower().endswith(("secrets", "passwords", "credentials", "keys", "tokens"))


def _convert_to_snake_case(name: str) -> str:
    return "_".join(_WORD.regex.findall(name[-MAX_NAME_LENGTH:])).lower()
