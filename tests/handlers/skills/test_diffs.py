import difflib

from hypothesis import given
from hypothesis import strategies as st

from mcpolly.handlers.skills.diffs import unified

lines = st.lists(st.sampled_from("abcdef"), max_size=20)


def plain(was, now):
    return "\n".join(list(difflib.unified_diff(was, now, lineterm=""))[2:])


@given(lines, lines)
def test_a_short_file_gets_the_usual_diff(was, now):
    assert unified(was, now) == plain(was, now)


def test_so_does_a_long_one_with_edits_far_apart():
    was = [f"Step {it}" if it % 3 else "" for it in range(9000)]
    now = ["New" if at % 500 == 1 else it for at, it in enumerate(was)]

    assert unified(was, now) == plain(was, now)


def test_what_would_take_long_to_compare_shows_as_replaced():
    was = [f"l{it % 110}" for it in range(5000)]
    now = ["New" if at % 2 else it for at, it in enumerate(was)]

    diff = unified(was, now).splitlines()[1:]

    assert sum(it[0] == "-" for it in diff) > 4000
    assert [it[1:] for it in diff if it[0] != "+"] == was
    assert [it[1:] for it in diff if it[0] != "-"] == now
