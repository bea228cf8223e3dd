import pytest

from tests.cli.running import save


def test_a_note_is_written_edited_moved_recalled_and_deleted(wellkept):
    assert wellkept("notes", "write", "a.md", "red bicycle").stdout == "Wrote a.md (11 bytes).\n"
    wellkept("notes", "edit", "a.md", "red", "blue")
    assert wellkept.json("notes", "move", "a.md", "things/a.md") == {"moved": True}
    assert wellkept("notes", "read", "things/a.md").stdout == "blue bicycle\n"
    assert [each["path"] for each in wellkept.json("notes")] == ["things/a.md"]
    assert wellkept.texts("recall", "bicycle") == ["blue bicycle"]
    wellkept("notes", "delete", "things")
    assert "no such note" in wellkept("notes", "delete", "things", code=3).stderr


def test_users_and_shared_spaces_have_their_own_notes(wellkept):
    wellkept("notes", "write", "ours.md", "x", "--shared", "team")
    wellkept("notes", "write", "mine.md", "x", "--user", "ada")
    assert "ours.md" in wellkept("notes", "list", "--shared", "team").stdout
    assert "mine.md" in wellkept("notes", "--user", "ada").stdout
    assert "Check --user" in wellkept("notes").stderr


@pytest.mark.parametrize("saved", ["é\nb\n".encode(), "\ufeffé\r\nb\r\n".encode()])
def test_a_file_or_standard_input_gives_the_same_note_however_it_was_saved(wellkept, saved):
    wellkept("notes", "write", "file", "--file", save("a.txt", saved))
    wellkept("notes", "write", "piped", "--file", "-", input=saved)
    assert {wellkept.json("notes", "read", path)["text"] for path in ("file", "piped")} == {"é\nb\n"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["../a.md", "x"], "climb"),
        (["a.md"], "either TEXT or --file"),
        (["a.md", "--file", "wide.txt"], "not UTF-8"),
        (["a.md", "--file", "big.txt"], "1,048,576 bytes"),
    ],
)
def test_a_bad_write_names_its_cause(wellkept, arguments, cause):
    save("wide.txt", "text".encode("utf-16"))
    save("big.txt", "x" * (2**20 + 1))
    assert cause in wellkept("notes", "write", *arguments, code=2).stderr


def test_a_note_cannot_drive_the_terminal(wellkept):
    wellkept("notes", "write", "a", "\x1b[2Jgone")
    assert wellkept("notes", "read", "a").stdout == "\\x1b[2Jgone\n"
