"""One damaged row, or a store that takes no writes."""

import tracemalloc
import zlib
from dataclasses import replace

import pytest

from tests.faults import Faulty
from tests.prompt.test_cuts import answer, thinking_call, thoughts
from tests.talk import user
from wellkept import Retention, StoreDamaged, StoreError
from wellkept._engine.directory import shards
from wellkept._engine.rows import scan_rows
from wellkept.storage.port import Delete, Put

SPOILERS = {
    "garbage": lambda value: b"\xff\x00garbage",
    "truncated": lambda value: value[: len(value) // 2],
    "empty object": lambda value: b"{}",
    "list": lambda value: b'["a","b","c"]',
    "wrong type": lambda value: value.replace(b'"seq":', b'"seq":[],"number":').replace(b'"user"', b"7"),
}
spoilers = pytest.mark.parametrize("how", SPOILERS)


def rows(memory, partition, prefix=""):
    return list(scan_rows(memory._core.store.backend, partition, prefix, prefix + "~"))


def spoil(memory, partition, row, how):
    memory._core.store.backend.commit(partition, [Put(row.key, SPOILERS[how](row.value))], "spoilt")


def spoil_head(memory, space, how):
    spoil(memory, space._space_store.partition, *rows(memory, space._space_store.partition, "head"), how)


def spoil_listing(memory, space, how, directory="spaces"):
    partition = space._space_store.partition
    shard = shards(directory)[int(partition, 16) % 32]
    spoil(memory, shard, next(row for row in rows(memory, shard) if partition in row.key), how)


def holds_text(memory, space):
    return any(b"bees" in row.value for row in rows(memory, space._space_store.partition))


@pytest.fixture
def spaces(memory):
    spaces = [memory.user(name, tenant="acme") for name in ("ada", "bo", "cy")]
    for each in spaces:
        each.chat("c", retention=Retention.days(1)).append(user("I keep bees"))
    return spaces


@spoilers
def test_a_damaged_head_is_named_and_its_space_can_be_erased(memory, spaces, how):
    ada = spaces[0]
    spoil_head(memory, ada, how)
    for call in (ada.chat("c").messages, lambda: ada.remember("More")):
        with pytest.raises(StoreError, match=r"'ada' of the tenant 'acme'.*head.*wellkept check"):
            call()
    assert [each.space for each in memory.check(rebuild=True).problems] == ["ada"]
    ada.erase()
    assert not holds_text(memory, ada)
    assert memory.check().ok
    assert memory.users(tenant="acme") == ["bo", "cy"]
    ada.remember("Starts again")


@pytest.mark.parametrize("spoil_one", [spoil_head, spoil_listing])
@pytest.mark.parametrize("victim", range(3))
def test_sweep_finishes_every_other_space_and_then_names_the_damaged_one(
    memory, spaces, clock, spoil_one, victim
):
    memory.flush()
    damaged = spaces.pop(victim)
    spoil_one(memory, damaged, "garbage")
    clock.advance(days=2)
    address = damaged._space_store.address
    with pytest.raises(StoreError, match=f"'{address.name}'|{address.partition}"):
        memory.sweep()
    assert not any(holds_text(memory, each) for each in spaces)


@pytest.mark.parametrize("victim", range(3))
def test_flush_finishes_every_other_space_and_then_names_the_damaged_one(memory, spaces, victim):
    damaged = spaces.pop(victim)
    spoil_head(memory, damaged, "garbage")
    with pytest.raises(StoreError, match=f"'{damaged._space_store.address.name}'"):
        memory.flush()
    assert list(memory._core.store.busy_spaces()) == [damaged._space_store.address]


def test_a_missing_head_is_not_an_empty_space_and_erasing_finds_its_rows(memory, spaces):
    ada = spaces[0]
    memory._core.store.backend.commit(ada._space_store.partition, [Delete("head!")], "spoilt")
    with pytest.raises(StoreError, match=r"'ada'.*gone"):
        ada.chat("c").messages()
    ada.erase()
    assert not holds_text(memory, ada)
    assert memory.check().ok


@spoilers
def test_a_damaged_roster_row_is_reported_and_hides_only_its_own_name(memory, spaces, how, caplog):
    memory.flush()
    spoil_listing(memory, spaces[0], how)
    assert memory.users(tenant="acme") == ["bo", "cy"]
    assert spaces[0]._space_store.partition in caplog.text
    assert [each.space for each in memory.check().problems] == [spaces[0]._space_store.partition]
    spaces[0].remember("Writes again")
    assert memory.users(tenant="acme") == ["ada", "bo", "cy"]


def test_a_rebuild_repairs_one_roster_from_the_other(memory, spaces):
    spoil_listing(memory, spaces[0], "garbage")
    spoil_listing(memory, spaces[1], "garbage", "busy")
    report = memory.check(rebuild=True)
    assert report.ok
    assert report.repaired
    assert report.spaces == 3


def test_a_tenant_is_erased_with_its_damaged_spaces(memory, spaces):
    spoil_head(memory, spaces[0], "garbage")
    spoil_listing(memory, spaces[1], "garbage")
    memory.erase_tenant("acme")
    assert not any(holds_text(memory, each) for each in spaces)
    assert memory.check().ok
    assert memory.users(tenant="acme") == []


@pytest.mark.parametrize("table", ["entry", "log", "use"])
@pytest.mark.parametrize("value", [b"=\xff", b"={}", b"=7", b'=["a"]', b""])
def test_any_other_damaged_row_is_an_error_that_check_reports(open_memory, table, value):
    memory = open_memory("memory://")
    ada = memory.user("ada")
    ada.chat("c").append(user("I keep bees"))
    ada.recall("bees")
    memory.flush()
    partition = ada._space_store.partition
    row = next(each for each in rows(memory, partition) if f"!{table}!" in each.key)
    memory._core.store.backend.commit(partition, [Put(row.key, value)], row.version)
    for call in (ada.chat("c").entries, lambda: list(ada.export())):
        with pytest.raises(StoreDamaged):
            call()
    assert not memory.check().ok


def test_a_damaged_stage_is_reported_and_its_space_can_be_erased(open_memory):
    memory = open_memory("memory://")
    ada = memory.user("ada")
    ada.remember("I keep bees")
    head = ada._space_store.read().head
    stage = [Put("stage!A0!", b"I keep bees")]
    head.advance(
        memory._core.store.backend, ada._space_store.partition, replace(head, stage="published"), stage
    )
    with pytest.raises(StoreDamaged, match="'ada'"):
        ada.memories()
    assert ["staged" in each.description for each in memory.check().problems] == [True]
    ada.erase()
    assert not holds_text(memory, ada)
    assert memory.check().ok


@pytest.fixture
def backend():
    return Faulty("memory://")


def refuse_writes(operation):
    if operation == "commit":
        raise StoreError("The disk is full.")


@pytest.mark.parametrize("forgets", [False, True])
def test_thinking_after_an_unsaved_prompt_is_sent_only_if_that_prompt_stands(backend, open_memory, forgets):
    ada = open_memory(backend).user("ada")
    tea = ada.remember("Reads with tea")
    chat = ada.chat("c")
    chat.append(user("Who reads with tea?"))
    backend.before = refuse_writes
    first = chat.context(budget=2000, format="anthropic")
    assert first.recalled
    backend.heal()
    chat.append([thinking_call(1), answer(1, "A")])
    if forgets:
        ada.forget(tea)
    second = chat.context(budget=2000, format="anthropic")
    assert (second.messages[:1] == first.messages) != forgets
    assert thoughts(second) == ([] if forgets else ["Thought 1"])


def test_thinking_is_dropped_after_a_prompt_that_another_process_could_not_record(open_memory):
    chat = open_memory("memory://").user("ada").chat("c")
    chat.append(user("Read on"))
    chat.context(budget=2000, format="anthropic", system="Be brief.")
    chat.append([thinking_call(1), answer(1, "A")])
    chat.context(budget=2000, format="anthropic", system="Be kind.", preview=True)
    chat.append([thinking_call(2), answer(2, "B")])
    assert thoughts(chat.context(budget=2000, format="anthropic", system="Be brief.")) == []


def test_a_head_that_inflates_without_end_is_damage_and_takes_little_memory(open_memory):
    memory = open_memory("memory://")
    ada = memory.user("ada")
    ada.remember("Keeps bees")
    packer = zlib.compressobj()
    inflating = b"".join(packer.compress(bytes(2**20)) for _ in range(64)) + packer.flush()
    memory._core.store.backend.commit(ada._space_store.partition, [Put("head!", inflating)], "spoilt")
    tracemalloc.start()
    try:
        with pytest.raises(StoreDamaged, match="head"):
            ada.memories()
        assert tracemalloc.get_traced_memory()[1] < 32 * 2**20
    finally:
        tracemalloc.stop()
