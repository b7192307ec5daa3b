import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpolly.handlers.error_shapes import shape

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)

VALUES = {
    "uuids": ["3f2b8c1e-9a4d-4e7b-b1c2-0d9e8f7a6b5c", "ABCDEFAB-CDEF-ABCD-EFAB-CDEFABCDEFAB"],
    "hex ids": ["9fceb02", "deadbeefcafe", "fadecab", "0x7ffe1234", "0xffff", "1234567"],
    "request ids": ["req_011CPx9a", "req_QzXwVbNmKjHg", "job-17"],
    "numbers": ["7", "-3", "+2.5", "1,024", "1e-9", "12%", "404", "500"],
    "durations": ["5 ms", "2 s", "1.5s", "3 minutes", "1 hour 5 min", "<1 sec", "80 µs"],
    "sizes": ["1.2 KB", "3 MB", "12GiB", "1 byte", "2048 bytes (2 KB)"],
    "paths": [
        "/etc/hosts",
        "~/notes",
        "../a/b",
        "src/main.py",
        "a/b/c",
        "report.pdf",
        "/数据/表.md",
    ],
    "windows paths": [r"C:\Temp\a.txt", r"D:\Program Files (x86)\Tool\run.exe", r"\\nas\share"],
    "quoted paths": ["'/home/ann/My Notes'", r"'C:\\Users\\Bo Li\\a b.txt'", "'/tmp'"],
    "urls": ["https://example.com/a?b=c", "postgres://db/main", "http://[::1]:80/"],
    "addresses": ["10.0.0.1", "10.0.0.2:5432", "fe80::1", "::1", "aa:bb:cc:dd:ee:ff"],
    "hosts": ["api.example.com", "db.internal:5432", "localhost", "redis:6379", "node-3"],
    "e-mail addresses": ["ann@example.com", "bo.li+ci@mail.example.museum"],
    "times": [
        "2026-03-01T10:00:00Z",
        "Friday",
        "Monday 10:00 America/New_York",
        "2026-03-01 10:00:00,123 +02:00",
        "Mon Jan  5 09:01:02 PST 2026",
        "Tue, 03 Feb 2026 10:00:00 GMT",
        "Saturday, March 7th, 2026 at 3:04 PM",
    ],
    "lists": ["1", "1, 2, 3", "a1 b2", "/a, /b and /c", "10.0.0.1:80; 10.0.0.2:80"],
    "quoted lists": ["['a1']", "['a1', 'b2', 'c3']"],
}


@pytest.mark.parametrize("template", ["gave up on {}", "gave up on {}.", "gave up on {} again"])
@pytest.mark.parametrize("kind", VALUES)
def test_messages_that_differ_only_in_a_value_group(kind, template):
    assert len({shape(template.format(value)) for value in VALUES[kind]}) == 1


@pytest.mark.parametrize(
    "template",
    [
        "HTTP {}",
        "HTTP/1.1 {}",
        "HTTP_{}",
        "call to https://example.com/a/rather/long/way/down/the/tree: {}",
        "HTTP Error {}: no",
        "status code {}",
        "status_code={}",
        "the status was {}",
        '{{"statusCode": {}}}',
        "upstream returned {}",
        "Error code: {} - no",
        "failed with {}",
        "failed with {} after 3 tries",
        "request failed ({})",
        "got a {} from the server",
        "{} Client Error: for url: https://example.com",
        "saw a {} response",
        "POST /v1/messages {}",
        '"GET /a HTTP/1.1" {} 12',
        "请求失败，状态码：{}",
        "ステータス{}で失敗しました",
    ],
)
def test_http_statuses_stay_apart(template):
    assert len({shape(template.format(status)) for status in (401, 403, 429, 500, 529)}) == 5


@pytest.mark.parametrize(
    "template",
    [
        "took {} ms",
        "line {}",
        "line {} error",
        "order {} not found",
        "user {}",
        "KeyError: {}",
        "user {} not found",
        "returned {} rows",
        "received {} bytes",
        "failed with {} errors",
        "{} tests failed",
        "error: {} files are missing",
        "cannot decode {}",
        "a.ts({},7): no",
        "retry({})",
        "第{}行解析失败",
        "{}件の処理に失敗しました",
    ],
)
def test_numbers_that_only_look_like_statuses_group(template):
    assert len({shape(template.format(number)) for number in (7, 401, 404, 500)}) == 1


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("upstream said {}", "404 Not Found", "403 Forbidden"),
        ("[Errno {}] failed", "2", "13"),
        ("errno={}", "-2", "-3"),
        ("[WinError {}] failed", "5", "32"),
        ("exited with code {}", "1", "137"),
        ("returned non-zero exit status {}.", "1", "2"),
        ("make: *** [all] Error {}", "1", "2"),
        ("killed by signal {}", "9", "15"),
        ("killed by {}", "SIGUSR1", "SIGUSR2"),
        ("MCP error {}: no", "-32601", "-32602"),
        ("HRESULT: {}", "0x80070005", "0x80070002"),
        ("error {}: no", "TS2345", "TS2322"),
        ("error[{}]: no", "E0308", "E0502"),
        ("{}: no", "ORA-00942", "ORA-01017"),
        ("SQLSTATE {}", "23505", "23503"),
        ("SQLSTATE[{}]", "42P01", "42S02"),
        ("{}: no", "ValueError", "TypeError"),
        ("{}: no", "java.io.IOException", "java.net.SocketException"),
        ("{}: no", "urllib3.exceptions.SSLError", "urllib3.exceptions.ProtocolError"),
        ("{}: no", "psycopg2.errors.UniqueViolation", "psycopg2.errors.UndefinedTable"),
        ("KeyError: '{}'", "name", "email"),
        ("KeyError: '{}'", "address1", "address2"),
        ("No module named '{}'", "boto3", "jinja2"),
        ("No module named '{}'", "google.cloud", "scipy.io"),
        ("Cannot find module '{}'", "./auth.js", "./billing.js"),
        ("Cannot find module '{}'", "@a/b/c", "@a/b/d"),
        ("{} is not a function", "res.json", "console.log"),
        ("waiting for user {} failed", "input", "approval"),
        ("expected {}", "int32", "int64"),
        ("unknown method {}", "tools/call", "tools/list"),
        ("user {}", "not found", "is locked"),
        ("重试3次后{}", "连接超时", "权限不足"),
        ("/tmp/a.txt{}", "不存在", "无法读取"),
        ("3回目の{}に失敗しました", "接続", "認証"),
    ],
)
def test_different_failures_stay_apart(template, one, other):
    assert shape(template.format(one)) != shape(template.format(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("\x1b[1;31mno\x1b[0m luck", "no luck"),
        (" no\t luck\r\n", "no luck"),
        ("after 1 retry", "after 3 retries"),
        ("KeyError: 'user_17'", "KeyError: 'user_942'"),
        ("KeyError: 'ab12cd34'", "KeyError: 'fe98dc76'"),
        ("AssertionError: 3 != 4", "AssertionError: 8 != 9"),
        ("refused user ann from 10.0.0.1", "refused user bo from 10.0.0.2"),
        ("denied for user ann", "denied for user bo"),
        ("Pool(host='db', port=1)", "Pool(host='cache.example.com', port=2)"),
        ("HTTP 500 after 2 s (request id: abc)", "HTTP 500 after 9 ms (request id: x9)"),
        ("３回目の接続に失敗", "12回目の接続に失敗"),
        ("连接在5秒后超时", "连接在300毫秒后超时"),
    ],
)
def test_incidental_differences_do_not_matter(one, other):
    assert shape(one) == shape(other)


def traceback(frames, line, cause):
    frame = f'  File "/srv/app/step.py", line {line}, in run\n    return step(state)\n'
    return f"Traceback (most recent call last):\n{frame * frames}{cause}"


@pytest.mark.parametrize("frames", [1, 120, 900])
def test_a_traceback_is_grouped_by_the_cause_at_its_end(frames):
    missing_name = shape(traceback(frames, 7, "KeyError: 'name'"))
    assert missing_name == shape(traceback(frames, 1234567, "KeyError: 'name'"))
    assert missing_name != shape(traceback(frames, 7, "KeyError: 'email'"))


def test_a_very_long_list_groups_with_a_short_one():
    ids = ", ".join(f"job{number}" for number in range(6000))
    assert shape(f"lost {ids} for good") == shape("lost job1 for good")


@pytest.mark.parametrize("piece", ["a", "1 ", "a.", "a/", "/", "a@", ":", "'/", "C:\\", "错1"])
def test_the_shape_of_the_largest_message_is_small(piece):
    assert len(shape(piece * (65536 // len(piece)))) <= 2000


@quick
@given(st.uuids(), st.integers(), st.ip_addresses(v=4), st.datetimes())
def test_any_id_number_address_and_time_are_masked(job, count, address, time):
    message = f"job {job} lost {count} rows on {address} since {time.isoformat()}"
    assert shape(message) == shape("job 1 lost 2 rows on 3 since 4")


@quick
@given(st.text())
def test_colour_and_padding_never_change_a_shape(message):
    assert shape(f" \x1b[31m{message}\n\x1b[0m") == shape(message)
