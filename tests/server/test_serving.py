import asyncio
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.cli.running import wellkept  # noqa: F401
from tests.server.running import serving
from tests.talk import user
from wellkept import Memory, RecordType
from wellkept.server.app import service
from wellkept.server.keys import Keys


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("served") / "store.db")
    with Memory(path, embedder=None) as memory, serving("--db", path) as (address, _):
        memory.define(RecordType("prefs", schema={}))
        yield address, Keys(memory), memory


def test_keys_are_made_listed_and_revoked_and_only_their_hashes_are_stored(wellkept):  # noqa: F811
    whole = wellkept.json("keys", "create", "--tenant", "acme")
    limited = wellkept.json("keys", "create", "--user", "ada", "--read-only", "--name", "app")
    assert (whole["tenant"], whole["user"], limited["user"], limited["read_only"]) == (
        "acme",
        None,
        "ada",
        True,
    )
    assert whole["key"][-64:].encode() not in Path("store.db").read_bytes()
    assert whole["key"] not in wellkept("keys", "list", "--json").stdout
    assert [each["id"] for each in wellkept.json("keys", "--user", "ada")] == [limited["id"]]
    wellkept("keys", "revoke", whole["id"], "--tenant", "other", code=3)
    wellkept("keys", "revoke", whole["id"])
    wellkept("keys", "revoke", whole["id"], code=3)
    assert [each["id"] for each in wellkept.json("keys", "list")] == [limited["id"]]
    assert len(wellkept("keys", "create").stderr.splitlines()) == 2


def test_two_workers_that_are_stopped_under_load_lose_no_acknowledged_write(tmp_path, open_memory):
    memory, acknowledged = open_memory(tmp_path / "store.db"), []
    headers = {"Authorization": f"Bearer {Keys(memory).create(user='ada')[0]}"}

    def write(address, writer):
        with httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
            for n in count():
                try:
                    response = client.post("/v1/messages?chat=a", json={"messages": [user(f"{writer} {n}")]})
                except httpx2.TransportError:
                    return
                assert response.status_code == 201, "A request was cut off at the end of the grace."
                acknowledged.extend(response.json()["ids"])

    with serving("--db", str(tmp_path / "store.db"), "--workers", "2", "--metrics") as (address, process):
        with ThreadPoolExecutor(8) as pool:
            writers = [pool.submit(write, address, writer) for writer in range(8)]
            while len(acknowledged) < 100 and not any(each.done() for each in writers):
                time.sleep(0.02)
            report = httpx2.get(f"{address}/metrics", trust_env=False).text
            process.terminate()
        assert [each.result() for each in writers] == [None] * 8
    assert 'route="/v1/messages"' in report
    assert len(acknowledged) >= 100
    assert set(acknowledged) <= {entry.id for entry in memory.user("ada").chat("a").entries()}


def test_a_port_in_use_is_a_plain_failure(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--words-only", "--db", tmp_path / "store.db", "--port", str(taken.getsockname()[1])]
        command = [sys.executable, "-m", "wellkept", "serve", *options]
        failed = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (failed.returncode, "--port" in failed.stderr, "Traceback" in failed.stderr) == (1, True, False)


TRACED = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from starlette.testclient import TestClient
from wellkept import Memory
from wellkept.server.app import service
from wellkept.server.keys import Keys

trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
memory = Memory("memory://", embedder=None)
client = TestClient(service(memory), headers={"Authorization": f"Bearer {Keys(memory).create()[0]}"})
client.put("/v1/note?user=rosalind&path=diagnosis", json={"text": "Keeps bees"})
"""


def test_a_traced_service_reports_no_id_or_path():
    spans = subprocess.check_output([sys.executable, "-c", TRACED], text=True)
    assert "wellkept.notes" in spans
    assert not any(each in spans for each in ("rosalind", "diagnosis", "Keeps bees"))


def test_mcp_is_served_under_the_same_keys(served):
    address, keys, memory = served

    async def use(secret, query, tool, arguments):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, trust_env=False, timeout=60)
        async with http, Client(streamable_http_client(f"{address}/mcp{query}", http_client=http)) as client:
            return await client.call_tool(tool, arguments)

    asyncio.run(use(keys.create(tenant="mcp", user="ada")[0], "", "remember", {"text": "Owns a kayak"}))
    reader = keys.create(tenant="mcp", read_only=True)[0]
    assert (
        "Owns a kayak" in asyncio.run(use(reader, "?user=ada", "recall", {"query": "kayak"})).content[0].text
    )
    assert asyncio.run(use(reader, "?user=ada", "remember", {"text": "Owns a canoe"})).is_error
    with pytest.raises(ExceptionGroup) as refusal:
        asyncio.run(use(keys.create(tenant="mcp", user="bo")[0], "?user=ada", "recall", {"query": "kayak"}))
    assert "another user" in repr(refusal.value)
    with pytest.raises(ExceptionGroup) as refusal:
        asyncio.run(use(reader, "?user=ada" + "&include=team" * 21, "recall", {"query": "kayak"}))
    assert "20 shared spaces" in repr(refusal.value)
    assert [entry.text for entry in memory.user("ada", tenant="mcp").memories()] == ["Owns a kayak"]


def test_the_longest_ids_pass_when_a_request_arrives_in_pieces(served):
    address, keys, _ = served
    query = urlencode(dict.fromkeys(["user", "chat"], "😀" * 4096))
    with socket.create_connection(("127.0.0.1", urlsplit(address).port)) as link:
        link.sendall(f"GET /v1/messages?{query} HTTP/1.1\r\nHost: here\r\n".encode())
        httpx2.get(f"{address}/healthz", trust_env=False)  # By its answer, the first piece has been read.
        link.sendall(f"Authorization: Bearer {keys.create()[0]}\r\n\r\n".encode())
        assert link.recv(12) == b"HTTP/1.1 200"


@pytest.fixture(scope="module")
def fuzzing_key(served):
    return served[1].create(tenant="fuzz", user="ada")[0]


def _cases():
    with Memory("memory://", embedder=None) as memory:
        return schemathesis.openapi.from_dict(service(memory).openapi())


@pytest.mark.parametrize(
    "operation", [each.ok() for each in _cases().get_all_operations()], ids=lambda each: each.label
)
@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_generated_requests_get_no_server_error_and_no_reply_outside_the_schema(
    served, fuzzing_key, operation, data
):
    mode = data.draw(st.sampled_from(list(schemathesis.GenerationMode))) if operation.body else None
    case = data.draw(operation.as_strategy(generation_mode=mode or schemathesis.GenerationMode.POSITIVE))
    for name in ("user", "shared"):  # The key's own user, so that the request gets past the check of access.
        (case.query or {}).pop(name, None)
    response = case.call(base_url=served[0], headers={"Authorization": f"Bearer {fuzzing_key}"})
    wanted = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    case.validate_response(response, checks=[not_a_server_error, *wanted])
