import json
import shutil
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

SAMPLE = Path(__file__).parents[2] / "fixtures" / "documents" / "checkout.md"


@pytest.fixture
def folder(home):
    home.key()
    (home.folder / "docs" / "deep").mkdir(parents=True)
    shutil.copy(SAMPLE, home.folder / "docs" / "deep")
    return home.folder / "docs"


def test_a_folder_is_indexed_and_each_file_that_could_not_be_is_named(home, folder):
    (folder / "windows.txt").write_text("Straße und Überweisung", encoding="utf-16")
    (folder / "latin.md").write_text("one\nStraße", encoding="cp1252")
    (folder / "empty.md").write_text("\n")
    (folder / "broken.md").symlink_to("nowhere")
    (folder / "logo.png").write_bytes(b"\x89PNG\x00")
    (folder / ".hidden.md").write_text("passed over")

    result = home.run(
        "index", "docs", "./docs/deep/checkout.md", "no.md", "--type", "prd", expect=1
    )

    assert result.stdout == "Indexed 2 documents in 7 chunks.\n"
    assert result.stderr.splitlines() == [
        "Not indexed: docs/broken.md: No such file or directory.",
        "Not indexed: docs/empty.md: The document is empty.",
        "Not indexed: docs/latin.md: The file is binary, or is not UTF-8 on line 2. "
        "Save it as UTF-8 text.",
        "Not indexed: no.md: No such file or directory.",
        "Passed over as not Markdown or text: docs/logo.png",
    ]
    found = home.run("search", "how", "fast", "is", "a", "reimbursement")
    assert found.stdout.splitlines()[1].startswith("docs/deep/checkout.md:16 ")
    assert "no change to 1" in home.run("index", "docs/deep", "--type", "prd").stdout


def test_offline_a_document_is_found_by_keyword_and_the_server_catches_up(home, folder):
    offline = {"HF_HOME": str(home.folder / "empty"), "HF_HUB_OFFLINE": "1"}

    assert "not be downloaded" in home.run("index", "docs", "--type", "prd", env=offline).stderr
    found = home.run("search", "basket", "--json", env=offline)
    assert "keyword only" in found.stderr
    assert [it["heading"] for it in json.loads(found.stdout)] == ["Checkout > Declined cards"]

    home.serve()
    wait_until(lambda: not home.run("search", "basket").stderr, 60)


def test_two_files_of_one_name_do_not_replace_each_other(home, folder, tmp_path_factory):
    outside = [tmp_path_factory.mktemp("elsewhere") / "notes.md" for _ in range(2)]
    for path in outside:
        path.write_text("words")

    result = home.run(
        "index", *outside, "--type", "x", expect=1, env={"MCPOLLY_EMBEDDING_MODEL": "none"}
    )

    assert "both are named notes.md" in result.stderr


@pytest.fixture
def index_readme(home):
    """Indexes the README.md of a repository, which it creates, from inside that repository."""
    home.key()
    home.env |= {"MCPOLLY_EMBEDDING_MODEL": "none"}
    home.env.setdefault("MCPOLLY_DATABASE_URL", str(home.database))
    root_directory = home.folder

    def run_index(repository, content, *options, expect=0):
        home.folder = root_directory / repository
        home.folder.mkdir(exist_ok=True)
        (home.folder / "README.md").write_text(content)
        return home.run("index", "README.md", "--type", "prd", *options, expect=expect)

    return run_index


def get_indexed_contents(home):
    hits = json.loads(home.run("search", "zebra", "--json").stdout)
    return {hit["source_name"]: hit["content"] for hit in hits}


def test_index_replaces_a_document_from_another_directory_only_with_replace(home, index_readme):
    index_readme("shop", "Zebra draft")
    index_readme("shop", "Zebra shop")

    rejected = index_readme("blog", "Zebra blog", expect=1)
    index_readme("blog", "Zebra blog", "--prefix", "blog")

    assert "shop/README.md. Pass --replace" in rejected.stderr
    assert get_indexed_contents(home) == {"README.md": "Zebra shop", "blog/README.md": "Zebra blog"}
    index_readme("wiki", "Zebra wiki", "--replace")
    assert get_indexed_contents(home)["README.md"] == "Zebra wiki"


def test_index_with_replace_records_the_new_path_of_an_unchanged_file(home, index_readme):
    index_readme("shop", "Zebra draft")
    index_readme("moved", "Zebra draft", "--replace")

    index_readme("moved", "Zebra final")

    assert get_indexed_contents(home) == {"README.md": "Zebra final"}
