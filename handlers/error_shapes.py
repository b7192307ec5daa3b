"""Reduce an error message to its shape: what is left once the values in it are masked.

The patterns take linear time: repeats are possessive or bounded, and a scan that can fail starts
only at the beginning of the run it reads.
"""

import re
from hashlib import blake2b
from string import ascii_letters, digits

_MASK = "\ufffc"  # Unicode's stand-in for an object, so it is not mistaken for the text
_CONTEXT = 160  # characters either side of a value that can make it a code or a name
# A long message opens with what failed and closes with why, so only its ends are read. Less is
# kept than read, because the place of the cut moves with the length of the values before it.
_READ_EACH_END = 4096
_KEEP_EACH_END = 1000


def _pattern(source: str) -> re.Pattern[str]:
    # ASCII, so that a word ends where Chinese or Japanese text begins.
    return re.compile(source, re.ASCII | re.VERBOSE)


_COLOUR = _pattern(r"(?: \x1b | \\u001b | \\x1b | \\033 ) \[ [\d;?]*+ [A-Za-z]")
_FULL_WIDTH_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

_WEEKDAY = r"(?: Mon | Tues? | Wed(?:nes)? | Thu(?:rs?)? | Fri | Sat(?:ur)? | Sun ) (?:day)?"
_MONTH = r"""(?: Jan(?:uary)? | Feb(?:ruary)? | Mar(?:ch)? | Apr(?:il)? | May | June? | July?
    | Aug(?:ust)? | Sep(?:t|tember)? | Oct(?:ober)? | (?:Nov|Dec)(?:ember)? )"""
_ZONE = r"""(?: UTC | GMT | [ECMP]DT | [ECMPBIJK]ST | [CEW]ES?T | A[ECW][SD]T | NZ[SD]T | MSK
    | (?:Africa|America|Asia|Australia|Europe|Pacific) / \w++ )"""
_UNIT = r"""(?: (?i: [kmgtp]i?b(?:ps|/s)? | b | bytes? | [nuµμm]?s | [mhd] | [ap]m
    | (?:nano|micro|milli|m)?sec(?:ond)?s? | min(?:ute)?s? | (?:hour|hr|day|week)s? ) \b
    | % | 毫秒 | ミリ秒 | 秒 | 分钟 | 小时 | 時間 | 分 )"""

_PATH_START = r"(?: ~?/ | \.\.?[/\\] | [A-Za-z]:[/\\] | \\\\ )"
_IN_NAME = r"""[^\s"'`<>|,;:()\[\]{}/\\、。「」]"""
# Chinese or Japanese text belongs to a path only where a slash or a file's ending follows it.
_PATH_REST = rf"""(?: [\w./\\@%+~=?&*$\#\xc0-\u04ff-]++ | {_IN_NAME}{{1,20}}+ (?=[/\\])
    | (?<=[/\\]) {_IN_NAME}{{1,20}}? \.[a-z] )*+"""
_CANDIDATE = _pattern(rf"""
    (?<![\w.+@-]) (?=[\w.+@~/\\:<-])
    (?! [a-z]{{1,6}}+ [ ] )  # most words are short and plain, so leave at once
    (?: (?P<value>
            [a-z][a-z\d+]{{1,20}}+ :// [^\s"'<>)\u3000-\u9fff]*+  # URL
          | (?<=["'`]) {_PATH_START} [^"'`]{{1,260}}+ (?=["'`])  # quoted path, spaces and all
          | [A-Za-z]:\\ (?: \\? {_IN_NAME}++ (?:[ ][\w().-]++){{0,3}}+ \\ )*+ {_PATH_REST}
          | (?<![<>)\]]) {_PATH_START} (?=[\w.@~$]|{_IN_NAME}{{1,20}}+/) {_PATH_REST}
          | (?: [\da-fA-F]{{0,4}}+ : ){{2,7}}+ [\da-fA-F]{{1,4}}+ (?![\w:]|\.\d)  # IPv6, MAC
          | (?=[A-Z]) (?: {_WEEKDAY} ,?[ ] (?:{_MONTH}\.?[ ])? | {_MONTH} \.?[ ] ) (?=\d)
          | (?=[A-Z]) {_WEEKDAY} (?<=day) \b
          | [<~] (?=[\d.]++ [ ]? {_UNIT})  # the sign of "<1 s"
        )
      | (?! [A-Za-z][a-z]{{0,5}}+ (?![\w.+@/\\-]|:\d) )  # any other word, for _mask to judge
        [\w.+@-]++ (?: [/\\] [\w.+@%~-]++ )*+
    )""")
# A name that looks like any other word is a value when its label says so.
_LABELLED_VALUE = _pattern(r"""
    (?P<label> user (?:name)? (?: = | [ ](?=["']) )
      | user [ ] (?= [\w.-]++ [ ] (?:from|by) [ ] ) | for[ ]user [ ] (?= [\w.-]++ (?![ ]\w) )
      | host (?:name)? (?: = | [ ](?=["']) ) | resolve[ ]host: [ ] | ENOTFOUND [ ]
      | [_ -] (?:id|ID) (?: = | ["']:[ ]?(?=["']) ) | request [ _-]? (?i:id) : [ ] )
    (?P<quote> ["']? ) [\w.@-]++ (?![:/\\])""")

_DIGIT = _pattern(r"\d")
_HEX = _pattern(r"[\da-f-]{7,}+ | [\dA-F-]{7,}+")
_VALUE_WITHOUT_DIGITS = _pattern(r"""
    localhost | [a-f][a-f-]{6,}+ | [A-F][A-F-]{6,}+
  | [a-z]{2,8}+ [_-] (?= (?:[a-z]{0,3}+[A-Z]){5} ) (?![A-Z]++\Z) [A-Za-z]{12,}+  # req_QzXwVbNmKjHg
  | [\w.+-]++ @ [\w-]++ \. [\w.-]++
  | [\w.-]++ (?: [/\\] [\w.-]++ ){2,}+  # one slash may be "and/or"
  # Hosts and files are told by their endings, or every dotted name would be one.
  | (?: [\w-]++ [./\\] )++ (?<=\.) (?: com | org | net | edu | gov | io | ai | dev | app | cloud
      | local | internal | lan | svc | example | co | uk | de | fr | nl | eu | ru | cn | jp | au
      | py | [jt]sx? | rs | go | rb | java | sh | md | txt | log | jsonl? | ya?ml | toml | xml
      | csv | html | css | sql | db | pdf | png | jpe?g | zip | gz | tmp | conf | exe )
    (?: / [\w.-]++ )?""")
_NAME_WITH_DIGITS = _pattern(r"""
    (?: TS | CS | MSB | LNK | SC ) \d{4,5}+ | [CEFPW] \d{3,4}+ | [A-Z]{3} - 0\d{4} | ORA-\d{5}
  | [A-Z]++ \d{0,2}+ (?: _ [A-Z]++ \d{0,2}+ )++ | E2BIG | SIGUSR[12]
  | (?i: http | status | error ) [_-]? [1-5]\d\d
  | (?: [A-Za-z_]\w*+ \. )*+ [A-Z]\w*+ (?: (?<=Error) | (?<=Exception) | (?<=Warning) )
  | (?: [a-z_]++ \d?+ \. )++ (?: [A-Z][a-z]++ )++  # psycopg2.errors.UniqueViolation
  | (?i: (?: u?int | float | utf-? | sha-? | base ) (?:1|8|16|32|64|256|512) | ipv[46] | s3 | ec2 )
""")
_MISSING_NAME = _pattern(r"[@./]*+ (?: [A-Za-z_./-]++ (?: (?<![_-]) \d{1,2}+ )?+ ){1,3}+")
_PORT = _pattern(r": \d{2,5}+ \b")
_CODE = _pattern(r"-?\d{1,6}+ | \d[\dA-Z]{4} | (?:HY|XX)\w{3} | 0x[\da-fA-F]{1,8}+")
_FAILURE_STATUS = _pattern(r"30[1-8] | [45][0-2]\d | 431 | 451 | 499 | 530")

# What stands before a value, in lower case and without the punctuation that joins them.
_JOINERS = " :=([\"'\\#"
_BEFORE_NAME = (
    *("keyerror", "module", "named", "package", "resolve", "attribute", "column"),
    *("nameerror: name", "import name"),
)
_BEFORE_HOST = (" to", " on", " at", " from", "host", " tcp", "connect", "refused")
_BEFORE_CODE = (
    *("code", "status", "errno", "sqlstate", "signal", "exit", "exited", "exited with", "rc"),
    *("http", "hresult", "winerror", "状态", "码", "コード", "ステータス"),
)
_NOT_BEFORE_CODE = ("encode", "decode", "barcode", "zip code", "zipcode", "postal code", "src")
_BEFORE_ERROR_NUMBER = (" error", " err", "错误", "エラー")  # whole words: not "ValueError: 7"
_BEFORE_STATUS = (
    *("returned", "returns", "response", "responded", "replied", "got", "received", "failed"),
    *("ed with", "error", "exception", "upstream", "unauthorized", "forbidden", "->", "返回"),
)
_NOT_BEFORE_STATUS = ("line", "user", " id", "_id", "port", "job", "task", "keyerror")
_LINKING_WORD = (" is", " was", " of", " a", " an")
_METHODS = ("get", "post", "put", "patch", "delete")
_AFTER_NAME = (" is not a function", " is not defined")
_AFTER_STATUS = _pattern(r"[ ]? (?i: (?:client[ ]|server[ ])? error | response | status ) \b")
_AFTER_MEASURE = _pattern(rf"[ ]? {_UNIT} (?![\w=]) | [个件条次] | [:,]\d")
_AFTER_COUNT = _pattern(r"[ ] (?: [a-z]{3,}+ (?<=s) | of ) \b (?![=:])")
_AFTER_PROSE = _pattern(r"[ ] (?! (?:at|in|on|from|while|when|during)\b ) [a-z]++ (?![=:])")

_SUFFIX = rf"[ ]? (?: {_UNIT} | (?=[A-Z]) (?: {_ZONE} | {_MONTH} ) \b )"
_RUN = _pattern(rf"""
    {_MASK} (?: [ ,;:/"'.+、-]{{0,4}}+ (?: (?:and|or|at) [ ] ["']? )? {_MASK}
      | {_SUFFIX} | [ ]? \( {_MASK} (?:{_SUFFIX})? \) )*+
    (?: (?P<noun> [ ] [a-z]{{3,20}}? ) (?: ies | y | e?s | e )? \b )?  # "1 retry", "3 retries"
""")


def shape(message: str) -> str:
    """Return the key that errors of one group share. It is for comparing, not for display.

    Ids, numbers, paths, addresses and times are masked, and a list of them counts as one.
    Statuses, error codes, exception classes and the names of missing things stay.
    """
    text = " ".join(_COLOUR.sub("", message).split())
    if len(text) > 2 * _READ_EACH_END:
        # Half an id could pass for a word.
        head = text[:_READ_EACH_END].rstrip(ascii_letters + digits)
        tail = text[-_READ_EACH_END:].lstrip(ascii_letters + digits)
        text = head + _MASK + tail
    if not text.isascii():
        text = text.translate(_FULL_WIDTH_TO_ASCII)
    text = _LABELLED_VALUE.sub(lambda found: found["label"] + found["quote"] + _MASK, text)
    text = _CANDIDATE.sub(_mask, text)
    text = _RUN.sub(lambda run: _MASK + (run["noun"] or ""), text)
    if len(text) > 2 * _KEEP_EACH_END:
        return text[:_KEEP_EACH_END] + text[-_KEEP_EACH_END:]
    return text


def shape_digest(message: str) -> str:
    return blake2b(shape(message).encode(), digest_size=8).hexdigest()


def _mask(found: re.Match[str]) -> str:
    """Mask a word that is a value, unless the words around it make it a code or a name."""
    whole, text, start = found[0], found.string, found.start()
    word = whole.rstrip(".:")
    end = start + len(word)
    before = text[max(0, start - _CONTEXT) : start]
    lead = before.rstrip(_JOINERS).lower()
    if found["value"]:
        masked = True
    elif _CODE.fullmatch(word):
        masked = not _is_code(before, lead, word, text[end : end + _CONTEXT])
    elif _DIGIT.search(word):
        masked = not _NAME_WITH_DIGITS.fullmatch(word)
    else:
        is_host = lead.endswith(_BEFORE_HOST) and _PORT.match(text, end)
        masked = bool(is_host or _VALUE_WITHOUT_DIGITS.fullmatch(word))
    if not masked or text.startswith(_AFTER_NAME, end):
        return whole
    if lead.endswith(_BEFORE_NAME) and _is_missing_name(before, word):
        return whole
    return _MASK + whole[len(word) :]


def _is_missing_name(before: str, word: str) -> bool:
    quoted = before.endswith(("'", '"'))
    is_value = word.startswith("/") or _HEX.fullmatch(word)
    return quoted and not is_value and bool(_MISSING_NAME.fullmatch(word))


def _is_code(before: str, lead: str, number: str, after: str) -> bool:
    """Tell a number that names a kind of failure from one that counts or identifies."""
    if lead.endswith(_LINKING_WORD):
        lead = lead.rpartition(" ")[0]
    if lead.endswith(_BEFORE_CODE) and not lead.endswith(_NOT_BEFORE_CODE):
        return not _AFTER_MEASURE.match(after)
    if f" {lead}".endswith(_BEFORE_ERROR_NUMBER) and not _AFTER_PROSE.match(after):
        return not _AFTER_MEASURE.match(after)
    # The remaining signs are weak, so they count only for a number that is a failure in HTTP.
    # "404 Not Found" needs no rule: its words already tell it from other statuses.
    if not _FAILURE_STATUS.fullmatch(number) or lead.endswith(_NOT_BEFORE_STATUS):
        return False
    if _AFTER_MEASURE.match(after) or _AFTER_COUNT.match(after):
        return False
    verb, _, target = lead.rpartition(" ")
    return bool(
        not lead
        or lead.endswith(_BEFORE_STATUS)
        or (before.endswith((" (", " [")) and after.startswith((")", "]")))
        or target.startswith(("http/", "http://", "https://"))
        or (verb.endswith(_METHODS) and target.startswith("/"))
        or _AFTER_STATUS.match(after)
    )
