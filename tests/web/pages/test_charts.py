from types import SimpleNamespace

import pytest

from mcpolly.web.pages.charts import waterfall
from mcpolly.web.pages.view import duration


def call(name, second, duration_ms=None, parent=None):
    time = f"2027-01-02T03:00:{second:02}Z"
    return SimpleNamespace(id=name, created_at=time, duration_ms=duration_ms, parent_span_id=parent)


def test_calls_nest_under_their_parents_on_one_scale():
    calls = [
        call("lone", 50, 5000, "unknown"),
        call("b", 20, 4000, "task"),
        call("a", 12, 2000, "task"),
        call("task", 10),
    ]

    bars = [
        (it.call.id, it.depth, round(it.left / 100), round(it.width / 100))
        for it in waterfall(calls)
    ]

    assert bars == [("lone", 0, 0, 5), ("task", 0, 0, 10), ("a", 1, 0, 2), ("b", 1, 6, 4)]


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0.25, "250 ms"),
        (2.46, "2.5 s"),
        (59, "59 s"),
        (61, "1 min 1 s"),
        (3630, "1 h"),
        (11 * 3600 + 900, "11 h"),
    ],
)
def test_a_duration_is_short(seconds, words):
    assert duration(seconds) == words
