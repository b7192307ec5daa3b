"""Commands do not silently use a new or another database in place of the server's."""

import pytest

from tests.support.processes import Home

WARNING = "your server last used"


@pytest.fixture
def other_directory(home):
    """The same user, in another working directory."""
    home.env["MCPOLLY_EMBEDDING_MODEL"] = "none"
    home.env.pop("XDG_STATE_HOME", None)
    (home.folder / "other").mkdir()
    other = Home(home.folder / "other")
    other.env = home.env
    yield other
    other.close()


def test_command_in_other_directory_warns_with_database_of_server(home, other_directory):
    server = home.serve()
    warning = f"{WARNING} {home.database}"

    assert warning in other_directory.run("keys", "create").stderr
    server.stop()
    for command in (["keys", "create"], ["verify"], ["backup"]):
        assert warning in other_directory.run(*command).stderr
    assert WARNING not in home.run("keys", "create").stderr
    assert WARNING not in other_directory.run("keys", "list", "--database", "mcpolly.db").stderr


def test_command_beside_either_of_two_running_servers_does_not_warn(home, other_directory):
    home.serve()
    other_directory.serve()

    assert WARNING not in home.run("keys", "create").stderr
    assert WARNING not in other_directory.run("keys", "create").stderr


def test_zero_byte_database_does_not_become_a_new_log(home):
    home.database.touch()

    for command in (["keys", "create"], ["serve", "--port", 0], ["verify"], ["backup"]):
        assert "0 bytes" in home.run(*command, expect=1).stderr

    assert [path.stat().st_size for path in home.folder.glob("mcpolly.db*")] == [0]
