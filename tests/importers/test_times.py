from datetime import UTC, datetime

import pytest

from tests.cli.running import lines, said, save


@pytest.mark.parametrize(
    "field",
    [
        {"at": "2026-03-01T09:30:00Z"},
        {"timestamp": "2026-03-01 10:30:00+01:00"},
        {"created_at": "2026-03-01 09:30:00 UTC"},
        {"createdAt": "2026-03-01t09:30"},
        {"create_time": 1772357400.0},
        {"Timestamp": 1772357400_000},
        {"time": 1772357400_000_000_000},
        {"ts": "1772357400.000000"},
        {"at": None, "created": 1772357400},
    ],
    ids=str,
)
def test_a_messages_own_time_dates_it_and_stays_in_it(wellkept, field):
    wellkept("import", save("c.jsonl", lines(said("Hello", **field))))
    [entry] = wellkept.json("show", "c")
    assert datetime.fromisoformat(entry["at"]) == datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    assert entry["message"] == said("Hello", **field)


@pytest.mark.parametrize("value", ["03/04/2026", "noon", 12.5, -5, True, 1e300, 10**400, {"seconds": 1}])
def test_an_unclear_time_is_refused_unless_times_are_ignored(wellkept, value):
    save("c.jsonl", lines(said("Hello"), said("Bye", timestamp=value)))
    assert 'c.jsonl, line 2: The field "timestamp"' in wellkept("import", "c.jsonl", code=2).stderr
    assert wellkept.json("import", "c.jsonl", "--ignore-times")["added"] == 2


def test_a_time_that_is_mostly_spaces_is_refused(wellkept):
    save("c.jsonl", lines(said("Hello", at=f"2026{' ' * 10**6}03")))
    assert 'The field "at"' in wellkept("import", "c.jsonl", code=2).stderr


def test_an_undated_message_takes_the_last_time_before_it(wellkept):
    messages = [said("a"), said("b", at="2026-03-02"), said("c", at=0)]
    wellkept("import", save("c.json", lines({"created_at": "2026-03-01", "messages": messages})))
    assert [each["at"][:10] for each in wellkept.json("show", "c")] == [
        "2026-03-01",
        "2026-03-02",
        "2026-03-02",
    ]
