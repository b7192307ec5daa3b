"""`mcpolly skills`, on folders as people keep them."""

import json
import os
import random
import shutil

import pytest

from tests.support.captures import FIXTURES


@pytest.fixture
def tree(home):
    home.key()
    return shutil.copytree(FIXTURES / "skills", home.folder / "tree" / ".claude" / "skills")


def add(tree, name, text=None):
    (tree / name).mkdir()
    (tree / name / "SKILL.md").write_text(text or f"---\nname: {name}\ndescription: x\n---\n")
    return tree / name


def contents(folder):
    files = (it for it in folder.rglob("*") if it.is_file())
    return {it.relative_to(folder): (it.read_bytes(), os.access(it, os.X_OK)) for it in files}


def listed(home, *options):
    return {
        it["name"]: it for it in json.loads(home.run("skills", "list", "--json", *options).stdout)
    }


def test_import_then_export_is_identical(home, tree):
    odd = add(tree, "odd")
    (odd / "SKILL.md").write_bytes(b"\xef\xbb\xbf---\r\nname: odd\r\ndescription: a: b\r\n---\r\nx")
    (odd / ".gitignore").write_bytes(b"")
    (odd / "big.bin").write_bytes(random.Random(4).randbytes(15 << 20))

    imported = home.run("skills", "import", "tree", "--collection", "Team")
    home.run("skills", "export", "out")

    assert "Notice: tree/.claude/skills/odd/SKILL.md: It bends" in imported.stderr
    assert contents(home.folder / "out") == contents(tree)
    assert "no change to 2" in home.run("skills", "import", "out").stdout
    assert [it["collections"] for it in listed(home).values()] == [["team"]] * 2
    home.run("export", "--output", "log.jsonl")
    home.run("verify", "log.jsonl")


def test_what_cannot_be_read_is_reported_while_the_rest_import(home, tree):
    outside = add(home.folder, "outside")
    add(tree, "vague", "---\nname: vague\n---\n")
    add(tree, "twin", "---\nname: release-notes\ndescription: y\n---\n")
    (add(tree, "leaky") / "key").symlink_to(outside / "SKILL.md")
    (add(tree, "circle") / "again").symlink_to(".")
    os.mkfifo(add(tree, "piped") / "pipe")
    (tree / "linked").symlink_to(outside)
    (add(tree, "fine") / "alias.md").symlink_to("SKILL.md")
    (tree / "fine" / ".env").write_text("PASSWORD=short")

    said = home.run("skills", "import", tree, expect=1).stderr

    for cause in (
        "vague/SKILL.md: description is missing",
        "twin/SKILL.md: name is release-notes, which",
        "key is a link that leaves",
        "again is a link to a folder",
        "pipe is not a regular file",
        "linked/SKILL.md: Its folder is a link",
        ".env is left out",
    ):
        assert cause in said
    assert listed(home).keys() == {"fine", "release-notes"}


def test_one_file_is_a_skill_and_can_be_deleted_and_restored(home, tree):
    (home.folder / "Tidy Up.md").write_text("---\ndescription: Tidy\n---\n")
    home.run("skills", "import", "Tidy Up.md")

    home.run("skills", "delete", "tidy-up")
    assert (listed(home).keys(), listed(home, "--deleted").keys()) == (set(), {"tidy-up"})

    home.run("skills", "restore", "tidy-up", 1)
    assert listed(home)["tidy-up"]["version"] == 2


def test_export_replaces_nothing_unless_forced_and_never_through_a_link(home, tree):
    home.run("skills", "import", tree)
    mine = add(home.folder, "mine")
    (home.folder / "out").mkdir()
    (home.folder / "out" / "release-notes").symlink_to(mine)
    before = contents(mine)

    assert "--force" in home.run("skills", "export", "out", expect=1).stderr
    home.run("skills", "export", "out", "--force")

    assert contents(mine) == before
    assert contents(home.folder / "out") == contents(tree)


def test_an_import_keeps_a_skill_in_the_collection_that_was_chosen(home, tree):
    main = add(tree, "plan", "---\ndescription: x\ncollections: public\n---\n") / "SKILL.md"
    home.run("skills", "import", main, "--collection", "secret")

    home.run("skills", "import", main)
    assert listed(home)["plan"]["collections"] == ["secret"]

    main.write_text("---\ndescription: x\ncollections: everyone\n---\n")
    home.run("skills", "import", main, "--collection", "secret")
    assert listed(home)["plan"]["collections"] == ["secret"]


def test_export_neither_minds_nor_removes_local_files(home, tree):
    home.run("skills", "import", tree)
    home.run("skills", "export", "out")
    skill = home.folder / "out" / "release-notes"
    for name in (".git/HEAD", ".env", ".DS_Store", "mine/.env.local"):
        (skill / name).parent.mkdir(exist_ok=True)
        (skill / name).write_text("Mine")
    before = contents(skill.parent)

    home.run("skills", "export", "out")
    (skill / "SKILL.md").chmod(0o755)
    assert "differs" in home.run("skills", "export", "out", expect=1).stderr
    (skill / "mine" / "stale.md").write_text("Old")
    home.run("skills", "export", "out", "--force")

    assert contents(skill.parent) == before
    assert list(skill.parent.iterdir()) == [skill]


def test_export_goes_on_past_a_name_that_is_not_in_the_collection(home, tree):
    home.run("skills", "import", tree, "--collection", "team")
    home.run("skills", "import", add(home.folder, "other"))
    names = ("nope", "other", "Release-Notes")

    said = home.run("skills", "export", "out", *names, "--collection", "team", expect=1).stderr

    assert "no skill in team is named nope" in said
    assert contents(home.folder / "out") == contents(tree)


def test_an_import_names_the_settings_it_leaves_out_and_a_skill_inside_another(home, tree):
    outer = add(tree, "outer")
    add(outer, "inner")
    for name in (".env.local", ".env.example"):
        (outer / name).write_text("A=b")

    said = home.run("skills", "import", outer).stderr
    home.run("skills", "export", "out")

    assert ".env.local is left out" in said
    assert "inner/SKILL.md is kept as one of its files" in said
    assert [it.name for it in (home.folder / "out" / "outer").glob(".env*")] == [".env.example"]
