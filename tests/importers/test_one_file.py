import asyncio
import json

import pytest

from tests.cli.running import lines, said
from wellkept import AsyncMemory, InvalidInput
from wellkept.importers import import_file

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text(lines(said("Hello"), said("I play the oboe")))
    return path


def test_a_file_imported_twice_is_added_once(ada, file):
    first, second = import_file(ada, file), import_file(ada, str(file))
    assert (first.added, second.added, second.skipped) == (2, 0, 2)
    assert [entry.text for entry in ada.chat("log").entries()] == ["Hello", "I play the oboe"]


def test_a_bad_time_adds_nothing_until_times_are_ignored(ada, file):
    file.write_text(lines(said("Hello"), said("Bye", at="03/04/2026")))
    with pytest.raises(InvalidInput, match="ignore_times"):
        import_file(ada, file)
    assert ada.chats() == []
    import_file(ada, file, chat="old", ignore_times=True)
    assert len(ada.chat("old").messages()) == 2


def test_of_several_peoples_memories_only_those_of_the_one_named_are_taken(ada, file):
    file.write_text(json.dumps([{"id": who, "memory": f"Is {who}", "user_id": who} for who in ("bo", "cy")]))
    with pytest.raises(InvalidInput, match="from_user"):
        import_file(ada, file)
    assert import_file(ada, file, from_user="cy").added == 1
    assert [entry.text for entry in ada.memories()] == ["Is cy"]


def test_a_mistaken_call_is_told_what_to_pass(memory, ada, file):
    with pytest.raises(InvalidInput, match=r"memory\.user"):
        import_file(memory, file)
    with pytest.raises(InvalidInput, match="cannot be read"):
        import_file(ada, file.with_name("missing.json"))
    file.write_text("".join(ada.export()))
    with pytest.raises(InvalidInput, match=r"space\.restore"):
        import_file(ada, file)


def test_an_async_space_imports_in_a_thread(url, file):
    async def imported():
        async with AsyncMemory(url, embedder=None) as memory:
            await asyncio.to_thread(import_file, memory.user("ada"), file)
            return await memory.user("ada").chat("log").messages()

    assert len(asyncio.run(imported())) == 2
