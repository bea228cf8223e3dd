"""The routes from which an application builds a profile screen, and explains a prompt."""

from dataclasses import asdict

from tests.talk import user
from wellkept import RollingSummary, Window

ADA = {"user": "ada"}
TODAY = ADA | {"chat": "today"}


def test_a_profile_is_listed_added_to_corrected_and_forgotten(client, ada):
    def items():
        first = client.get("/v1/profile", params=ADA | {"limit": 1}).json()
        rest = first["next"] and client.get("/v1/profile", params=ADA | {"cursor": first["next"]}).json()
        return first["items"] + (rest["items"] if rest else [])

    ada.chat("january").append(user("I live in Berlin."), at="2025-01-10")
    said = ada.chat("june").append(user("We have moved to Lisbon!"), at="2025-06-21")
    [home] = items()
    assert (home["sources"], [old["text"] for old in home["replaces"]]) == (said, ["I live in Berlin."])
    client.post("/v1/memories", params=ADA, json={"text": "Speaks Basque", "pinned": True})
    client.patch("/v1/memory", params=ADA | {"id": home["id"]}, json={"text": "I live in Porto."})
    assert [each["text"] for each in items()] == ["Speaks Basque", "I live in Porto."]
    client.post("/v1/forget", params=ADA, json={"ids": [home["id"]]})
    assert [each["id"] for each in items()] == [each.id for each in ada.profile()] != []


def test_the_service_gives_the_librarys_explanation(client, ada):
    ada.chat("secret", private=True).append(user("The zeppelin is blue."))
    ada.chat("today").append([user("The kayak is red."), user("Tell me about comets."), user("And stars?")])
    for expected, cause in {"kayak": "policy", "zeppelin": "private", "canoe": "never_said"}.items():
        asked = {"expected": expected, "budget": 200, "query": "", "policy": {"type": "window", "turns": 1}}
        why = ada.chat("today", policy=Window(turns=1)).explain(expected, budget=200, query="")
        assert client.post("/v1/context/explain", params=TODAY, json=asked).json() == asdict(why)
        assert why.cause == cause


def test_the_settings_of_real_prompts_can_be_asked_for_again(client, ada):
    ada.chat("today").append(user("Hello"))
    ada.chat("today").context(budget=300)
    ada.chat("today").context(budget=400, preview=True)
    ada.chat("today", policy=RollingSummary(turns=2, digests=False)).context(budget=500, format="gemini")
    used = client.get("/v1/context/settings", params=TODAY).json()["used"]
    assert used == [
        {
            "budget": 500,
            "format": "gemini",
            "policy": {"type": "rolling_summary", "turns": 2, "digests": False},
        },
        {"budget": 300, "format": "openai", "policy": None},
    ]
    assert all(client.post("/v1/context", params=TODAY, json=each).is_success for each in used)
    ada.chat("today").clear()
    assert client.get("/v1/context/settings", params=TODAY).json()["used"] == []
