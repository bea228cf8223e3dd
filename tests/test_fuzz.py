"""Whatever the project's own parsers are given, they answer or raise one of its errors.

For a longer run: pytest tests/test_fuzz.py --hypothesis-profile=long
"""

import io
import json
import zipfile
from contextlib import suppress
from datetime import timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.talk import calls, result, user
from wellkept import InvalidInput, Memory, NotFound, RecordType, Scoring, StoreError
from wellkept.importers import import_file
from wellkept.storage import Put, open_backend


def strung(*pieces, joint=""):
    return st.lists(
        st.sampled_from(pieces) | st.text(st.characters(exclude_categories=()), max_size=2), max_size=8
    ).map(joint.join)


OFFSETS = st.sampled_from([timezone(timedelta(hours=hours)) for hours in (-23, 0, 23)])
TIMES = st.datetimes(timezones=OFFSETS)
DATE_WORDS = strung(
    *[
        "last",
        "next",
        "this",
        "0",
        "1",
        "29",
        "31",
        "99999",
        "0000",
        "9999",
        "2024",
        "2024-02-30",
        "٣",
        "february",
        "may",
        "of",
        "days",
        "weeks",
        "years",
        "ago",
    ],
    *["yesterday", "tomorrow", "past", "in", "monday", "weekend", "summer", "1st", "a", "few", ","],
    joint=" ",
)


@pytest.fixture(scope="module")
def memory():
    with Memory("memory://", embedder=None, background=False, secrets="redact") as memory:
        memory.define(RecordType("r", schema={}))
        yield memory


@given(strung("/", ".", "..", "\\", "a", " ", "%2e", "é", "e\u0301", "\x00"))
def test_a_path_is_refused_or_names_exactly_one_note(memory, path):
    notes = memory.user("paths").notes
    with suppress(InvalidInput):
        stored = notes.write(path, "text").path
        assert [each.path for each in notes.list()] == [stored]
        assert ".." not in stored.split("/")
        assert (notes.read(stored), notes.delete(path)) == ("text", True)
    assert notes.list() == []


@given(strung("{{", "}}", "{", "memory", ".", "r", "a", " ", "{{memory.r.", "\n"))
def test_a_template_is_expanded_or_names_an_unknown_type(memory, template):
    space = memory.user("templates")
    space.record("r").set({"a": "{{memory.r.b}}", "b": "stored secret"})
    with suppress(NotFound, InvalidInput):
        sent = space.chat("a").context(budget=1000, system=f"{{{{memory.r.a}}}} {template}").messages
        assert sent[0]["content"].startswith("{{memory.r.b}} ")


@given(DATE_WORDS, DATE_WORDS, TIMES, TIMES)
def test_any_words_about_dates_at_any_time_can_be_stored_and_asked(memory, said, asked, at, now):
    space = memory.user("dates")
    space.chat("a").append(user(f"kayak {said}"), at=at)
    space.remember(f"Said {said}", key="k", at=at, kind="episodic")
    assert space.recall(f"kayak {asked}", now=now, scoring=Scoring.classic())
    space.recall(asked, as_of=now)
    space.chat("b").append(user(f"kayak {asked}"))
    assert space.chat("b").context(budget=1000).tokens <= 1000
    space.restore(space.export())
    space.erase()


@given(strung("session", "0", "1", "999999999", " ", "day", "months", "weeks", "-", "²", "٣"))
def test_a_retention_is_understood_or_refused(memory, text):
    with suppress(InvalidInput):
        assert memory.user("spans").get(memory.user("spans").remember("kept", retention=text))


@given(st.data())
def test_a_damaged_row_of_the_index_is_an_error_and_a_rebuild_repairs_it(data):
    backend = open_backend("memory://")
    with Memory(
        backend, embedder=lambda texts: [[1.0, len(text)] for text in texts], background=False, cache_bytes=0
    ) as memory:
        ada = memory.user("ada")
        ada.chat("a").append([user(f"kayak {n}") for n in range(3)], metadata={"a": 1})
        ada.flush()
        partition = ada._space_store.partition
        row = data.draw(
            st.sampled_from(
                [each for each in backend.scan(partition, "", "~", limit=99).rows if "!index!" in each.key]
            )
        )
        start = data.draw(st.integers(1, len(row.value)))
        damaged = (
            row.value[:start]
            + data.draw(st.binary(max_size=4))
            + row.value[start + data.draw(st.integers(0, 4)) :]
        )
        assume(damaged != row.value)
        backend.commit(partition, [Put(row.key, damaged)], "damaged")
        ada._space_store._writer.rows.reset(None)  # Or the sound row would be read from the cache.
        with pytest.raises(StoreError, match="--rebuild"):
            ada.recall("kayak")
        assert not memory.check().ok
        assert memory.check(rebuild=True).ok
        assert len(ada.recall("kayak")) == 3


IDS = strung("a", "A", "!", "/", " ", "%", "*", "\x00", "é", "e\u0301", "\ud800").filter(str.strip)


@given(st.lists(IDS, min_size=2, max_size=2, unique=True))
def test_ids_and_keys_that_differ_at_all_name_different_things(memory, ids):
    space = memory.user(ids[0], tenant=ids[1])
    for number, id in enumerate(ids):
        space.chat(id).append(user(str(number)), idempotency_key=id)
        space.remember(str(number), key=id)
    for number, id in enumerate(ids):
        assert [each.text for each in space.chat(id).entries() + space.history(id)] == [str(number)] * 2
    assert memory.user(ids[1], tenant=ids[0]).chats() == []
    assert space.erase().messages == 2


@st.composite
def damage(draw, data):
    start = draw(st.integers(0, len(data)))
    marks = st.sampled_from([b"[", b"{", b'"', b",", b"\n", b"\\", b"*a", b"!!", b"null", b"\xff" * 4])
    new = draw(marks | st.binary(max_size=4))
    return data[:start] + new + data[start + draw(st.sampled_from([0, 1, len(new), len(data)])) :]


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("café.json"), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


TALK = [user("Tea?") | {"at": "2026-03-01"}, calls(brew={"cups": 2}), result("brew", "Done")]
HISTORIES = [
    "\n".join(map(json.dumps, TALK)).encode(),
    json.dumps({"id": "a", "messages": TALK}, indent=1).encode(),
    json.dumps({"results": [{"id": "a", "memory": "Likes tea", "created_at": 1772357400}]}).encode(),
    json.dumps(TALK).encode(),
    zipped(json.dumps(TALK)),
]
EXPORT = (Path(__file__).parent / "archive" / "version_1.jsonl").read_bytes()
TYPES = b"""- name: cart
  retention: 2 weeks
  namespaces: [{name: shop, value: "{shop}"}]
  schema: &a {properties: {b: {pattern: "a+", $ref: "#"}}, required: [b]}
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "file"


@given(st.sampled_from(HISTORIES).flatmap(damage))
def test_a_damaged_history_is_imported_once_or_adds_nothing(memory, file, data):
    space = memory.user("imports")
    space.erase()
    file.write_bytes(data)
    try:
        added = import_file(space, file).added
    except InvalidInput:
        assert space.chats() + space.memories() == []
    else:
        assert import_file(space, file).skipped == added


def test_a_zip_that_has_lost_a_byte_anywhere_is_imported_or_refused_by_name(memory, file):
    whole, refusals = HISTORIES[-1], 0
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + whole[place + 1 :])
        try:
            import_file(memory.user("zips"), file)
        except InvalidInput as refusal:
            refusals += file.name in str(refusal)
    assert refusals > len(whole) / 2


@given(damage(EXPORT))
def test_a_damaged_export_is_refused_unless_it_says_the_same(data):
    with Memory("memory://", embedder=None, background=False) as memory:
        try:
            memory.user("ada").restore(io.BytesIO(data))
        except InvalidInput:
            assert memory.users() == []
        else:
            assert memory.user("ada").restore(io.BytesIO(EXPORT)).added == 0


@given(damage(TYPES))
def test_a_damaged_file_of_types_is_defined_or_defines_nothing(file, data):
    file.write_bytes(data)
    with Memory("memory://", embedder=None, background=False) as memory:
        defined = []
        with suppress(InvalidInput):
            defined = memory.define_from(file)
        assert set(memory.record_types()) == set(defined)
