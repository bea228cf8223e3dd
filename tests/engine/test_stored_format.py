"""The exact JSON of entries and heads. Existing stores hold these keys, whatever the fields are called."""

from dataclasses import fields, replace
from datetime import UTC, datetime

from wellkept._base.values import dumps, loads
from wellkept._engine.entry import KeepCondition, StoredEntry
from wellkept._engine.head import HEAD_KEY, Head
from wellkept.storage import open_backend

AT = datetime(2026, 1, 2, tzinfo=UTC)
TIME = "2026-01-02T00:00:00+00:00"
LEAST = {"v": 1, "type": "memory", "body": "Text.", "at": TIME, "id": "a" * 20}


def test_an_entry_leaves_out_its_defaults():
    entry = StoredEntry(type="memory", body="Text.", at=AT, id="a" * 20)
    assert entry.to_json() == LEAST
    assert StoredEntry.from_json(LEAST) == entry


def test_every_field_of_an_entry_is_stored_under_its_fixed_key():
    stored = LEAST | {
        "seq": 7,
        "chat": "c",
        "metadata": {"m": 1},
        "importance": 3.0,
        "kind": "episodic",
        "key": "k",
        "path": "p.md",
        "pinned": True,
        "links": ["l!"],
        "dated": False,
        "ended_at": TIME,
        "ended_except": ["m"],
        "copies": {"b": ["call"]},
        "private": True,
        "withheld": ["Text."],
        "learned": True,
        "grounds": [[["b"], ["c"], TIME, None, "s"]],
    }
    entry = StoredEntry.from_json(stored)
    assert entry.conditions == (KeepCondition(sources=("b",), chats=("c",), expires_at=AT, session="s"),)
    assert dumps(entry.to_json()) == dumps(stored)
    assert len(stored.keys() - {"v"}) == len(fields(StoredEntry))


def test_every_field_of_a_head_is_stored_under_its_fixed_key():
    backend = open_backend("memory://")
    head = Head("ab", 1, "c", 2, {"bytes": 3}, {"s": 4}, True, False, ["cd"], "filling", 5, {"w": 6}, ["c"])
    Head().advance(backend, "p", head, [], "v1")
    stored = loads(backend.get("p", [HEAD_KEY])[HEAD_KEY].value)
    assert stored == {
        "epoch": "ab",
        "number": 1,
        "commit": "c",
        "seq": 2,
        "counts": {"bytes": 3},
        "state": {"s": 4},
        "listed": True,
        "busy": False,
        "purging": ["cd"],
        "stage": "filling",
        "lease": 5,
        "written": {"w": 6},
        "recent": ["c"],
    }
    assert Head.load(backend, "p") == replace(head, version="v1")
    assert len(stored) + 1 == len(fields(Head))  # The version belongs to the row.
