import json
from pathlib import Path

import pytest

from tests.cli.running import lines, said, save
from wellkept.importers import json_values

TALK = [said("Café at 8?\u2028Or 9?"), said([{"type": "text", "text": "Yes ]}"}], role="assistant")]
PLAIN = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in TALK)
GOOD = json.dumps(said("Hello"))
TRANSCRIPTS = Path(__file__).parents[3] / "shared" / "data" / "tool_transcripts.jsonl"

SPELLINGS = {
    "lines": PLAIN,
    "escaped": lines(*TALK),
    "no last newline": PLAIN.rstrip(),
    "BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "blank lines": "\n \n" + PLAIN.replace("\n", "\n\n"),
    "two files joined": "".join("\ufeff" + lines(each) for each in TALK),
    "array": json.dumps(TALK),
    "indented array": "\ufeff\n" + json.dumps(TALK, indent=2, sort_keys=True),
    "indented values": "\n".join(json.dumps(each, indent=2) for each in TALK),
    "wrapper": json.dumps({"model": "messages", "messages": TALK}),
    "indented wrapper": json.dumps({"messages": TALK, "tools": []}, indent="\t"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_a_file_gives_the_same_chat(wellkept, content):
    wellkept("import", save("talk.txt", content))
    assert [each["message"] for each in wellkept.json("show", "talk")] == TALK
    assert wellkept.json("import", save("talk.jsonl", PLAIN))["added"] == 0


FAULTS = {
    "first line cut": (f"{GOOD[:-1]}\n{GOOD}\n", 1, "not valid JSON"),
    "last line cut": (f"{GOOD}\n\n{GOOD[:-5]}", 3, "not valid JSON"),
    "a table": ("role,content\nuser,secret\n", 1, "not valid JSON"),
    "no role": (f'{GOOD}\n{{"content": "secret"}}', 2, "no role"),
    "a number": (f"{GOOD}\n7", 2, "not int"),
    "in an array": (f'\n[\n{GOOD},\n\n{{"role": "robot",\n"content": ""}}]', 5, "role must be"),
    "array with no comma": (f"[\n{GOOD}\n{GOOD}]", 3, "not valid JSON"),
    "in a wrapper": (f'{{\n"a": "messages",\n"messages": [\n{GOOD},\n"secret"]}}', 5, "not str"),
    "NaN": (f'{GOOD}\n{GOOD[:-1]}, "n": NaN}}', 2, "NaN"),
    "long integer": (f"{GOOD}\n{'9' * 5000}", 2, "integer too long"),
    "deep": (f"{GOOD}\n{'[' * 100_000}{']' * 100_000}", 2, "100 levels"),
    "large": (f"{GOOD}\n{lines(said('x' * 2**24))}", 2, "larger than the limit"),
    "Latin-1": (f'[\n{GOOD},\n"é"]'.encode("latin-1"), 3, "not UTF-8"),
    "UTF-16": (GOOD.encode("utf-16"), 1, "not UTF-8"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_by_file_and_line_and_nothing_is_written(wellkept, fault):
    content, line, cause = FAULTS[fault]
    error = wellkept("import", save("good.jsonl", GOOD), save("bad.json", content), code=2).stderr
    assert f"Error: bad.json, line {line}: " in error
    assert cause in error
    assert "secret" not in error
    assert not Path("store.db").exists()


def test_the_limit_of_size_is_on_one_value_and_not_on_lines_or_arrays(wellkept, monkeypatch):
    for limit in ("MAX_PIECE_BYTES", "MAX_ITEM_CHARS", "_CHUNK_BYTES"):
        monkeypatch.setattr(json_values, limit, 1000)
    assert wellkept.json("import", save("a.json", lines(*TALK * 50)))["added"] == 100
    assert wellkept.json("import", save("b.json", json.dumps(TALK * 50)))["added"] == 100
    wrapper = {"messages": TALK * 50}
    for content in (json.dumps(wrapper), json.dumps(wrapper, indent=2), json.dumps([wrapper])):
        assert "larger than the limit" in wellkept("import", save("c.json", content), code=2).stderr


@pytest.mark.parametrize("form", ["{}", "[{}]"])
@pytest.mark.parametrize(("size", "code"), [(1000, 0), (1001, 2)])
def test_the_limit_of_size_is_exact(wellkept, monkeypatch, form, size, code):
    for name, value in {"MAX_PIECE_BYTES": 1000, "MAX_ITEM_CHARS": 1000, "_CHUNK_BYTES": 99}.items():
        monkeypatch.setattr(json_values, name, value)
    wellkept("import", save("a.json", form.format(GOOD[:-1].ljust(size - 1) + "}")), code=code)


@pytest.mark.parametrize("content", ["", "\n", "[]", '{"messages": []}'])
def test_an_empty_file_is_reported_and_stops_no_other(wellkept, content):
    assert "a.json holds no messages" in wellkept("import", save("a.json", content), code=2).stderr
    assert wellkept.json("import", "a.json", save("b.json", GOOD))["added"] == 1


def test_each_wrapper_is_a_chat_unless_one_is_named(wellkept):
    save(
        "log.jsonl",
        lines({"messages": TALK}, {"messages": TALK}, {"id": "x", "title": "Tea", "messages": TALK}),
    )
    wellkept("import", "log.jsonl")
    wellkept("import", "log.jsonl", "--chat", "all")
    chats = wellkept.json("chats")
    assert {each["id"]: each["messages"] for each in chats} == {"log": 2, "log/2": 2, "log/x": 2, "all": 6}
    assert chats[2]["title"] == "Tea"


def test_a_wrappers_system_text_opens_its_chat(wellkept):
    wellkept("import", save("log.json", lines({"system": "Be brief.", "messages": TALK})))
    assert wellkept.json("show", "log")[0]["message"] == said("Be brief.", role="system")


def test_standard_input_can_be_imported(wellkept):
    assert wellkept.json("import", "-", "--chat", "piped", input=PLAIN.encode())["added"] == 2


@pytest.mark.skipif(not TRANSCRIPTS.exists(), reason="../shared/data is absent.")
def test_real_agent_transcripts_come_back_untouched(wellkept, open_memory):
    wellkept("import", str(TRANSCRIPTS))
    space = open_memory("store.db").user("default")
    runs = [json.loads(line) for line in TRANSCRIPTS.read_bytes().splitlines()]
    assert [space.chat(each.id).messages() for each in space.chats()] == [run["messages"] for run in runs]
