"""Each reader of ours gives back what was written, or refuses in its own words."""

import json
import re
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcpolly import jsonc
from mcpolly.bridge.messages import Failure, Message, unanswered
from mcpolly.connect.document import Document
from mcpolly.connect.files import Trouble
from mcpolly.events.checkpoint import Checkpoint
from mcpolly.events.places import Postgres
from mcpolly.events.proof import NotVerified
from mcpolly.events.refusals import Invalid
from mcpolly.events.text import printable
from mcpolly.events.times import from_rfc3339, rfc3339, to_datetime
from mcpolly.events.verify import verify_export
from mcpolly.handlers.capture.genai import ATTRIBUTES
from mcpolly.handlers.erasure import ErasureRequest
from mcpolly.handlers.fleet import get_fleet
from mcpolly.hook import payload
from mcpolly.tool_servers import read_servers
from mcpolly.web.otlp import from_json, from_protobuf
from mcpolly.web.pages.highlights import highlighted
from mcpolly.web.pages.markdown import sheet
from tests.fuzzing.inputs import binary, damaged, examples, made_of, spoiled, texts, tries, values
from tests.handlers.capture.test_spans import span, traces
from tests.support.captures import logs

documents = st.recursive(
    st.none() | st.booleans() | st.integers() | made_of(*'",]}\\', "//", "/*", "*/", most=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@tries(40)
@given(documents, st.sampled_from([None, 2]))
def test_plain_json_is_read_as_json(value, indent):
    assert jsonc.parse(json.dumps(value, indent=indent)) == value


SETTINGS = {
    "settings.json": st.builds(
        "{{{}}}".format,
        made_of('"a": {"b": 1}', '"a": []', '"c": 1', ",", "\n", "// é\n", most=5),
    )
    | spoiled({"a": {"b": {"x": 1}, "list": [1]}, "c": 1}).map(json.dumps),
    "config.toml": st.lists(
        st.sampled_from(
            [
                *("[a]", "[a.b]", "[a.z]", "[[a]]", "[[a.list]]", "[z]", "[a.b.y] # kept", ""),
                *("a.z = 1", "a = {z = 1}", "b = {x = 1}", "b.x = 1", "c = 1 # kept", "# kept"),
                *("list = [1]", "list = [\n  1, # kept\n]", 's = """\n[a]\n# text\n"""', "a = {}"),
            ]
        ),
        max_size=6,
    ).map("\n".join),
}


def without_empty_parts(value):
    if not isinstance(value, dict):
        return repr(value)
    return {k: it for k, v in value.items() if (it := without_empty_parts(v)) not in ({}, "None")}


@pytest.mark.parametrize("name", SETTINGS)
@tries(60)
@given(data=st.data())
def test_a_settings_file_takes_a_change_and_gives_it_back_or_is_refused(name, data):
    text = data.draw(SETTINGS[name])
    keys = data.draw(st.sampled_from([["a", "b"], ["a", "b", "x"], ["a", "new"], ["c"]]))
    value = data.draw(st.sampled_from(["new", {"url": "u", "headers": {"k": "v"}}]))
    document = Document(Path(name), text)
    try:
        before = document.get()
        document.put(keys, value)
        assert document.get(*keys) == value
        document.undo(document.steps)
    except Trouble:
        return

    assert without_empty_parts(document.get()) == without_empty_parts(before)
    assert document.text.count("# kept") >= text.count("# kept")


SERVERS = {
    "mcpServers": {
        "a": {"command": "~/a", "args": ["${A:-b}"], "env": {"TOKEN": "${B}"}, "cwd": "/"},
        "b": {"type": "http", "url": "http://127.0.0.1:1", "headers": {"a": "b"}},
    }
}


@tries(40)
@given(
    spoiled(SERVERS).map(lambda it: json.dumps(it).encode()) | damaged(json.dumps(SERVERS).encode())
)
@example(content=b"[" * 5000)
def test_each_server_in_a_file_can_be_started_or_has_a_problem(tmp_path, content):
    (path := tmp_path / "servers.json").write_bytes(content)

    for server in read_servers(path, {"HOME": "/home/a", "B": "b"}):
        assert server.problem or server.command or server.url


@tries(60)
@given(made_of(*"@/?#[]:&=%", "schema=a", "host"), st.booleans())
def test_a_postgresql_url_never_shows_its_password(typed, escaped):
    password = f"hunter{quote(typed, safe='') if escaped else typed}hunter"
    try:
        shown = str(Postgres.at(f"postgres://me:{password}@127.0.0.1/db?schema=ours", Path("a")))
    except Invalid as refusal:
        shown = str(refusal)

    assert "hunter" not in shown
    assert not escaped or shown == "postgresql://127.0.0.1/db?schema=ours"


def moment(typed):
    return get_fleet.arguments.read({"at": typed}).at


@tries(40)
@given(st.dates(date(1970, 1, 2), date(2200, 1, 1)), st.times(), st.integers(-1439, 1439))
def test_a_time_is_read_in_its_zone_or_else_in_utc_and_is_written_back(day, hour, minutes):
    time = datetime.combine(day, hour)
    zoned = time.replace(tzinfo=timezone(timedelta(minutes=minutes)))

    assert to_datetime(moment(time.isoformat()).time) == time.replace(tzinfo=UTC)
    assert to_datetime(micros := moment(zoned.isoformat()).time) == zoned
    assert moment(zoned.isoformat().replace("+", " ")).time == micros
    assert from_rfc3339(rfc3339(micros)) == micros


@tries(60)
@given(values | made_of("2027", "01", "9999", "W53", *"-T:+Z. ", "9" * 5000))
def test_anything_else_is_a_moment_or_is_refused(typed):
    with suppress(Invalid):
        if found := moment(typed):
            assert 0 <= min(found.time, found.position) <= max(found.time, found.position) < 2**63


def erased(positions):
    return ErasureRequest.read({"reason": "why", "positions": positions}).positions


@tries(40)
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 5)), min_size=1), values)
def test_ranges_cover_just_what_was_asked_for(spans, odd):
    typed = [f"{first}-{first + more}" if more else str(first) for first, more in spans]
    wanted = {first + it for first, more in spans for it in range(more + 1)}

    for ranges in (erased(typed), erased(", ".join(typed))):
        assert [it for first, last in ranges for it in range(first, last + 1)] == sorted(wanted)
    with suppress(Invalid):
        erased(odd)


def what_it_says(export):
    """Hexadecimal digits are read in any case and spacing."""
    lines = filter(bytes.strip, export.lower().splitlines())
    return [json.loads(it.replace(b" ", b"")) for it in lines]


async def test_a_changed_export_fails_to_verify(api):
    for name in ("one", "two", "three"):
        await api.error(await api.register(name), "naïve 内部")
    await api.post("/erasures", agent_id="three", reason="asked")
    export = (await api.get("/export", type="agent.error_posted")).encode()
    lines = list(map(json.loads, export.splitlines()))
    end = verify_export(export.splitlines(True)).hash

    @tries(100)
    @given(
        spoiled(lines)
        .filter(lambda it: type(it) is list)
        .map(lambda it: map(json.dumps, it))
        .map(lambda it: "\n".join(it).encode())
        | damaged(export)
    )
    def check(changed):
        with suppress(NotVerified):
            assert verify_export(changed.splitlines(True)).hash == end
            assert what_it_says(changed) == what_it_says(export)

    check()


async def test_a_changed_checkpoint_is_refused(api):
    sound = await api.get("/checkpoint")
    content = json.dumps(sound).encode()

    @tries(60)
    @given(spoiled(sound).map(lambda it: json.dumps(it).encode()) | damaged(content))
    def check(changed):
        with suppress(Invalid):
            assert Checkpoint.read("a", changed).statement == Checkpoint(**sound).statement

    check()


async def test_a_message_is_found_by_its_own_words(api, caught_up):
    agent = await api.register()

    pieces = st.sampled_from(
        [*"\"'*^-+:()%#\\&|!<>\x00 ", " AND ", "NEAR", "内部", "é", "İ", "ß", "a", "7"]
    )

    for typed in examples(6, st.lists(pieces, max_size=8).map("".join)):
        await api.status(agent, message=(message := f"word {typed}"))
        position = await api.head()
        await api.index("a.md", message + "\nfiller" * 100)
        await caught_up()

        found = (await api.get("/search", q=message))["activity"]
        assert position in [it["position"] for it in found], ascii(message)
        assert "a.md" in await api.find(message), ascii(message)


names = st.text(max_size=5)
attributes = st.dictionaries(
    st.sampled_from(sorted(ATTRIBUTES)), names | st.integers(-9, 2**62) | st.booleans(), max_size=4
)


@tries(30)
@given(attributes, names, st.none() | names, st.integers(0, 2**62))
def test_telemetry_reads_the_same_in_json_and_in_protobuf(values, name, failure, micros):
    ids = {"traceId": "ab" * 16, "spanId": "cd" * 8, "parentSpanId": "ef" * 8}
    sent = span(1, None, values, failure=failure, name=name) | {"endTimeUnixNano": str(micros)}
    in_base64 = {key: b64encode(bytes.fromhex(it)).decode() for key, it in ids.items()}
    records = logs((micros // 1000, values))

    assert from_json.traces(traces(sent | ids)) == from_protobuf.traces(
        binary("traces", traces(sent | in_base64))
    )
    assert from_json.logs(records) == from_protobuf.logs(binary("logs", records))


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


MARKDOWN = made_of(
    *(
        "\n",
        "\n\n",
        "\r",
        "# ",
        "---\n",
        "a: b\n",
        "```",
        "~~~~~~",
        "> ",
        "- ",
        "1. ",
        "|a|\n|:-|\n",
    ),
    *("[a](", "![a](", "[a]: ", "[a]", ")", "<", ">", "<script>", "javascript:", "&#x6a;", '"'),
    *("\x00", "\x1b[31m", "\ufeff", "*", "`", "http://[", "%", "a\n" * 15),
)
SAFE = re.compile(
    r"h[1-6r]|[pas]|[ou]l|li|em|strong|code|pre|blockquote|br|t(able|head|body|[rhd])"
)


@tries(80)
@given(
    MARKDOWN,
    st.none() | st.integers(0, 2),
    st.builds(range, st.integers(0, 20), st.integers(0, 20)),
)
def test_any_markdown_is_drawn_with_nothing_that_runs_or_loads(text, number, marked):
    for tag, attributes in Tags(sheet(text, number, marked).html).found:
        assert SAFE.fullmatch(tag)
        assert attributes.keys() <= {"id", "class", "href", "title", "start"}
        assert not attributes.get("href", "").lower().startswith("javascript:")


@tries(40)
@given(MARKDOWN, made_of("a", "script", "内部", "C++", "(", "\\", '"', " ", "İ", "--a", "_"))
def test_marking_a_passage_adds_only_marks(passage, question):
    assert {tag for tag, _ in Tags(highlighted(passage + question, question)).found} <= {"mark"}


@tries(60)
@given(made_of("\x1b", "[", "]", "31m", "0;title", "\x07", "\\", "\x9b", "\r", "\u202e"))
def test_no_text_can_drive_a_terminal(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", printable(text))


CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a", "_meta": {}}}


@tries(60)
@given(
    (spoiled(CALL) | spoiled([CALL, CALL])).map(lambda it: json.dumps(it).encode())
    | damaged(json.dumps(CALL).encode())
)
def test_the_bridge_can_answer_any_request_under_its_own_id(line):
    message = Message.parse(line)
    reply = unanswered(message, Failure("Away.", outage=True))

    json.dumps(reply)
    assert isinstance(reply, dict) == message.is_request
    if message.is_request:
        assert reply["id"] is message.body["id"]


@tries(30)
@given(st.dictionaries(texts, documents | values, max_size=3), st.sampled_from([1, 101]))
def test_a_hook_s_payload_is_cut_to_size_and_keeps_its_session(fields, copies):
    sent = json.dumps({"session_id": "s1", "tool_input": [fields] * copies})

    body = payload.shortened(payload.parse(bytearray(sent.encode())))

    assert len(body) <= 128 * 1024
    assert json.loads(body)["session_id"] == "s1"


def test_a_hook_s_payload_that_is_nested_too_deeply_is_refused():
    with pytest.raises(ValueError, match="must be a JSON object"):
        payload.parse(bytearray(b"[" * 100_000))
