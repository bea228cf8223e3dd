import httpx
from starlette.testclient import TestClient

from tests.server.running import serving
from tests.talk import user
from wellkept import RollingSummary
from wellkept.server.app import service
from wellkept.server.keys import Keys

KEY = "sk-" + "Zq81xW" * 8
CHAT = {"user": "ada", "chat": "c"}


def test_the_service_redacts_and_has_the_files_budget_and_policy(tmp_path, open_memory):
    settings = 'db = "store.db"\nsecrets = "redact"\nbudget = 300\n[policy]\ntype = "window"\nturns = 1'
    (tmp_path / "w.toml").write_text(settings)
    headers = {"Authorization": f"Bearer {Keys(open_memory(tmp_path / 'store.db')).create()[0]}"}
    with (
        serving("--config", str(tmp_path / "w.toml")) as (address, _),
        httpx.Client(base_url=f"{address}/v1", headers=headers, params=CHAT, trust_env=False) as client,
    ):
        client.post("/messages", json={"messages": [user("Hello"), user(f"My OpenAI key is {KEY}")]})
        [message] = client.post("/context", json={"query": ""}).json()["messages"]
        assert message["content"].startswith("My OpenAI key is [redacted")
        assert client.post("/context", json={"system": "word " * 900}).json()["code"] == "BudgetExceeded"
        assert client.get("/context/settings").json()["default_budget"] == 300


def test_with_no_default_a_request_must_give_a_budget(client):
    assert client.get("/v1/context/settings", params=CHAT).json()["default_budget"] is None
    refusal = client.post("/v1/context", params=CHAT, json={})
    assert refusal.status_code == 422
    assert "budget" in refusal.json()["detail"]


def test_reading_a_summary_does_not_store_the_default_policy(open_memory, sqlite_url):
    ada = open_memory(sqlite_url).user("ada")
    ada.chat("c").append([user(f"Line {n}") for n in range(5)])
    memory = open_memory(sqlite_url, policy=RollingSummary(turns=1))
    headers = {"Authorization": f"Bearer {Keys(memory).create(read_only=True)[0]}"}
    with TestClient(service(memory), headers=headers) as client:
        assert client.get("/v1/chat/summary", params=CHAT).status_code == 200
    ada.flush()
    assert ada.chat("c").summary() is None
