from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.extensions.skills.catalog import SkillCatalog

from mcpolly.events.refusals import Invalid
from mcpolly.handlers.skills.drafts import draft


def skill(*lines):
    return "\n".join(["---", *lines, "---", "# Body", "---", "name: not front matter"])


def assert_served_strictly(made, text):
    [entry] = SkillCatalog({f"{made.name}/SKILL.md": made.listing.served(text)}).skills.values()
    assert entry.frontmatter == made.listing.frontmatter
    assert entry.resources[0].digest == f"sha256:{made.listing.sha256}"


@pytest.mark.parametrize(
    ("lines", "description", "bends"),
    [
        (["description: >", "  Use when", "  it fails"], "Use when it fails", False),
        (["description: |-", "  Use when", "  it fails"], "Use when\nit fails", False),
        (["description:", "  Use when", "  it fails"], "Use when it fails", False),
        (['description: "Say \\"hi\\""  # why', "version: 2"], 'Say "hi"', False),
        (["description: Use it", "when to use: always"], "Use it", True),
        (['description: "Use it.', 'For example: a PR"'], "Use it. For example: a PR", False),
        (["description: Use it", "at 10:30"], "Use it at 10:30", True),
        (["description: Fix bug #12 quickly"], "Fix bug", True),
        (["description: >", "  Fix bug #12"], "Fix bug #12", False),
        (["description: Use when: it fails"], "Use when: it fails", True),
        (["description: [Beta] Use it"], "[Beta] Use it", True),
        (["description: Use when", "it fails"], "Use when it fails", True),
        (['description: "A "quoted" word"'], 'A "quoted" word', True),
        (["description: 2027"], "2027", True),
        (["Description:\u00a0Use it"], "Use it", True),
        (["description: Use it", "argument-hint: [file] [line]"], "Use it", True),
        (["description: Use it", "allowed-tools: [Read, Grep]"], "Use it", True),
        (["description: Use it", "a: &a [x, x]", "b: &b [*a, *a]"], "Use it", True),
        ([f"description: {'x' * 1100}"], "x" * 1024, True),
    ],
)
@pytest.mark.parametrize("saved", [str, lambda it: "\ufeff" + it.replace("\n", "\r\n")])
def test_front_matter_is_read_as_people_type_it(lines, description, bends, saved):
    text = saved(skill("name: deploy", *lines))

    made = draft(text)

    assert (made.name, made.description, bool(made.notices)) == ("deploy", description, bends)
    assert made.files[0].data == text.encode()
    assert_served_strictly(made, text)


def test_tidying_keeps_every_entry_that_it_can():
    text = skill(
        *("name: a", "description: x", "allowed-tools: [Read, Grep]", "maxTurns: 3", "license: 2"),
        *("hooks:", "  Stop:", "  - command: lint", "    once: true"),
        *("metadata:", "  version: 1.10", "  needs: {node: 22}"),
    )

    made = draft(text)

    assert made.listing.frontmatter == {
        "name": "a",
        "description": "x",
        "allowed-tools": "Read Grep",
        "maxTurns": 3,
        "license": "2",
        "hooks": {"Stop": [{"command": "lint", "once": True}]},
        "metadata": {"version": "1.10", "needs": '{"node":22}'},
    }
    assert_served_strictly(made, text)


def test_a_notice_gives_the_line_that_is_not_yaml():
    assert draft(skill("name: a", "description: Use when: asked")).notices == [
        "It bends the format: frontmatter is not valid YAML, in what starts at line 3."
    ]


@pytest.mark.parametrize(
    ("line", "name"), [("name: PDF Tools_2", "pdf-tools-2"), ("name: 发布", "ship"), ("", "ship")]
)
def test_a_name_that_is_no_slug_is_made_one_with_a_notice(line, name):
    made = draft(skill(line, "description: x"), folder="ship")

    assert made.name == name
    assert name in made.notices[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# No front matter", "description is missing"),
        (skill("name: a", "description:"), "description is missing"),
        (skill("name: a", "description: [unclosed"), "description opens with"),
        (skill("name: a", "description: x", "description: y"), "description is given twice"),
        (skill("description: x"), "name is missing"),
        ("---\nname: a\ndescription: x\n", "no closing line"),
    ],
)
def test_what_cannot_be_read_names_its_field(text, cause):
    with pytest.raises(Invalid, match=cause):
        draft(text)


pieces = st.sampled_from([*"\n\n\r :-#[]{}\"'&*!|>\\", "name: a", "description: ", "k: ", "---"])


@given(st.lists(pieces | st.text(max_size=3), max_size=12).map("".join))
def test_any_front_matter_is_refused_or_served_so_that_a_strict_client_takes_it(typed):
    text = f"---\ndescription: x{typed}\n---\nBody"
    with suppress(Invalid):
        assert_served_strictly(draft(text, folder="a"), text)


@given(
    st.text(min_size=1, max_size=8).map(str.strip).filter(bool), st.sampled_from(["a", "7", "no"])
)
def test_any_description_survives_the_front_matter_that_is_made_for_it(description, name):
    made = draft("Body", name=name, description=description)

    assert (made.listing.frontmatter, made.notices) == (
        {"name": name, "description": description},
        [],
    )


def test_colour_codes_that_hide_the_description_are_named():
    with pytest.raises(Invalid, match="colour codes"):
        draft(skill("name: deploy", "\x1b[32mdescription: Ship it\x1b[0m"))
