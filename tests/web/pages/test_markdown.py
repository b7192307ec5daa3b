import pytest

from mcpolly.web.pages.highlights import highlighted
from mcpolly.web.pages.markdown import sheet


def test_a_document_can_run_nothing_and_load_nothing():
    text = "<script>x</script> ![a](http://127.0.0.1:1/a.png) [b](javascript:x)\n\n|a|\n|-:|\n|b|"

    html = sheet(text, None, range(0)).html

    assert [it for it in ("<script", "<img", 'href="javascript', "style=") if it in html] == []
    assert "<table>" in html


def test_a_long_document_opens_at_the_sheet_of_the_hit_and_no_sheet_loses_text():
    text = "".join(f"Paragraph {n} {'x' * 80}\n\n" for n in range(3000))

    found = sheet(text, None, range(4001, 4002))

    assert (found.number, found.count) == (1, 3)
    assert '<p class="hit" id="hit">Paragraph 2000 ' in found.html
    assert sum(sheet(text, n, range(0)).html.count("<p>") for n in range(3)) == 3000


@pytest.mark.parametrize(
    ("question", "marked"),
    [
        ("the refunds", "<mark>Refunded</mark> &lt;b&gt; the"),
        ("ERR_CONN_RESET", "<mark>ERR_CONN_RESET</mark>"),
        ("内部", "是<mark>内部</mark>文档"),
    ],
)
def test_matches_are_marked_however_far_into_the_passage(question, marked):
    passage = "filler " * 100 + "Refunded <b> the ERR_CONN_RESET 这是内部文档"

    assert marked in highlighted(passage, question)


def test_a_run_of_signs_is_marked_at_once():
    assert "<mark>" in highlighted(f"a {'#' * 79} config", f'"{"#" * 40} other" config')


def test_a_reference_used_many_times_makes_no_vast_page():
    text = f"[a]: http://127.0.0.1/{'x' * 20_000}\n\n{'[a] ' * 5000}"

    assert len(sheet(text, None, range(0)).html) < 2 * len(text)


def test_a_hit_inside_one_long_paragraph_stands_alone():
    text = "\n".join(f"line {n}" for n in range(1, 100))

    assert '<p class="hit" id="hit">line 50\nline 51</p>' in sheet(text, None, range(50, 52)).html


def test_links_lead_to_headings_and_to_searches_for_other_files():
    html = sheet("[a](#the-end) [b](../docs/api.md#x)\n\n## The end!", None, range(0)).html

    assert all(it in html for it in ('"#in-the-end"', 'id="in-the-end"', '"../knowledge?q=api.md"'))
