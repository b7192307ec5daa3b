import base64
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from mcpolly.handlers.knowledge.chunking import outline
from mcpolly.handlers.knowledge.drafts import draft
from mcpolly.handlers.knowledge.embedders import model_files

ROOT = Path(__file__).parents[3]
SAMPLE = (ROOT / "fixtures" / "documents" / "checkout.md").read_text()


def test_chunks_follow_headings_and_know_their_path_and_lines():
    assert [(it.heading, it.first_line, it.last_line) for it in outline(SAMPLE)] == [
        ("", 1, 4),
        ("Checkout > Goals", 6, 10),
        ("Checkout > Declined cards", 12, 14),
        ("Checkout > Refunds", 16, 19),
        ("Checkout > Refunds > Scripts", 21, 26),
        ("Checkout > 内部文档", 28, 30),
    ]


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("Title\n=====\ntext", ["Title"]),
        ("## Closed ##\ntext\n## C#\ntext", ["Closed", "C#"]),
        ("##\xa0Typed\xa0so\ntext\n##\u3000标题\ntext", ["Typed so", "标题"]),
        (
            "Guide\n=====\n\nFrom PyPI\n~~~~~~~~~\ntext\n\nUse\n---\ntext",
            ["Guide > From PyPI", "Guide > Use"],
        ),
        ("Run this\n~~~~\n# no\n~~~~\n# Yes\ntext", ["", "Yes"]),
        ("#hashtag\n####### seven\n    # indented code", [""]),
        ("text\n\n---\n\nmore\n- item\n---", [""]),
        ("````\n```\n# no\n```\n````\n# Yes\ntext", ["", "Yes"]),
        ("~~~\n# no\n", [""]),
        ("- item\n  ```\n  # no\n  ```\n# Yes\ntext", ["", "Yes"]),
        ("```inline``` code\n# Yes\ntext", ["", "Yes"]),
        ("<!--\n# no\n-->\n# Yes\ntext", ["", "Yes"]),
        ("# A\n### B\ntext\n## C\ntext\n# D", ["A > B", "A > C", "D"]),
    ],
)
def test_only_what_markdown_calls_a_heading_is_one(text, headings):
    assert [it.heading for it in outline(text)] == headings


@pytest.mark.parametrize(
    "saved", [f"\ufeff{SAMPLE}", SAMPLE.replace("\n", "\r\n"), SAMPLE.replace("\n", "\r")]
)
def test_a_file_is_the_same_however_it_was_saved(saved):
    assert draft(saved) == draft(SAMPLE)


pieces = st.sampled_from(
    [
        *("# ", "## T\n", "\n", "\n\n", "```\n", "---\n", "===\n", "<!--", "-->", "- ", "  ", "\t"),
        *(
            "word. ",
            "word " * 300,
            "x" * 3000,
            "内部" * 200,
            " " * 2500,
            "a: b\n",
            "\u2028",
            "\x1c",
        ),
    ]
)


@given(st.lists(pieces | st.text(max_size=3), max_size=25).map("".join))
def test_no_text_is_lost_or_repeated_and_line_numbers_are_true(text):
    parts, lines = list(outline(text)), text.split("\n")

    assert "".join("".join(text[it.start : it.end] for it in parts).split()) == "".join(
        text.split()
    )
    for it in parts:
        assert 0 < it.end - it.start <= 2000
        assert text[it.start : it.end] in "\n".join(lines[it.first_line - 1 : it.last_line])


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(it.read_text() for it in sorted(ROOT.glob("docs/*.md"))),
        "\n".join(it.read_text() for it in sorted(ROOT.glob("events/*.py"))),
        base64.encodebytes(random.Random(1).randbytes(20_000)).decode(),
        f"# {'标题' * 40}\n" + "网关的超时时间为五秒，" * 500,
    ],
    ids=["prose", "code", "base64", "Chinese"],
)
def test_chunks_fit_the_model_s_window(text):
    path = model_files.find(model_files.DEFAULT_MODEL).tokenizer
    tokenizer = Tokenizer.from_file(str(path)).compile()
    passages = [f"{it.context}\n{text[it.start : it.end]}" for it in outline(text)]

    sizes = [len(tokenizer.encode(it, padding=None, truncation=None).ids) for it in passages]

    assert 180 < max(sizes) <= 256
