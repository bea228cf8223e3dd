import subprocess
from contextlib import closing

import pytest
import redis
import redis.asyncio

from tests.servers import stores
from tests.servers.programs import HOST, PASSWORD, Redis, find, free_port, redis_cluster
from tests.servers.proxy import Proxy
from tests.storage.refusals import refusal
from tests.talk import user
from wellkept import InvalidInput, StoreError, StoreUnavailable
from wellkept.storage import Delete, Put, open_backend
from wellkept.storage.redis import RedisBackend

LEAST = "+eval +hget +hmget +hlen +hset +hdel +zadd +zrem +zcard +zrangebylex +zrevrangebylex"
LEAST_ON_CLUSTER = f"{LEAST} +cluster|slots +command +asking"


@pytest.fixture
def server():
    """One of this test's own, whose settings it may change."""
    stores.address("redis")
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def cluster():
    stores.address("cluster")
    with redis_cluster() as first, redis.RedisCluster.from_url(first.url) as client:
        yield first.url, client


def allowed(url, run, commands):
    run("ACL SETUSER", "app", "reset", "on", ">hunter2", "~wellkept:*", *commands.split())
    return url.replace(f":{PASSWORD}", "app:hunter2")


def use_every_call(memory):
    chat = memory.user("ada").chat("a")
    first, _ = chat.append([user("forgotten"), user("kept")])
    memory.user("ada").forget(first)
    assert chat.messages() == chat.context(budget=500).messages == [user("kept")]


@pytest.mark.parametrize(
    ("setting", "fix"),
    [
        ("appendonly no", "appendonly yes"),
        ("appendfsync everysec", "appendfsync always"),
        ("no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no"),
        ("maxmemory-policy allkeys-lru", "maxmemory-policy noeviction"),
    ],
)
def test_a_setting_that_can_lose_writes_gives_one_warning(server, open_memory, caplog, setting, fix):
    server.run("CONFIG SET", *setting.split())
    use_every_call(open_memory(server.url))
    assert caplog.messages == [f"Redis can lose acknowledged writes. To keep them, set {fix}."]


def test_the_least_permissions_work_without_config(server, open_memory, caplog):
    use_every_call(open_memory(allowed(server.url, server.run, LEAST)))
    assert caplog.messages == []


def test_the_least_permissions_work_on_a_cluster(cluster, open_memory):
    url, client = cluster
    for node in client.get_primaries():
        limited = allowed(url, client.get_redis_connection(node).execute_command, LEAST_ON_CLUSTER)
    use_every_call(open_memory(limited))


@pytest.mark.parametrize("command", ["eval", "hset", "zadd", "hdel", "zcard"])
def test_a_missing_permission_is_explained_and_nothing_is_half_written(server, command):
    with closing(open_backend(allowed(server.url, server.run, LEAST))) as backend:
        backend.commit("p", [Put("old", b"x")], "v1")
        before = {key: server.run("DUMP", key) for key in server.run("KEYS", "*")}
        allowed(server.url, server.run, f"{LEAST} -{command}")
        refusal(StoreError, "denied permission", backend.commit, "p", [Put("new", b"x"), Delete("old")], "v2")
    assert {key: server.run("DUMP", key) for key in server.run("KEYS", "*")} == before


def test_a_full_server_refuses_a_write_whole_and_still_forgets(server, open_memory):
    ada = open_memory(server.url).user("ada")
    first = ada.remember("Lives in Ghent")
    server.run("CONFIG SET", "maxmemory", 1)
    refusal(StoreError, "is full", ada.remember, "Owns a bicycle")
    ada.forget(first)
    assert ada.memories() == []


def test_a_write_to_a_replica_may_be_tried_again(server):
    with closing(open_backend(server.url)) as backend:
        server.run("REPLICAOF", HOST, free_port())
        refusal(StoreUnavailable, "read only", backend.commit, "p", [Put("k", b"x")], "v")


def test_large_rows_are_scanned_a_few_at_a_time(server):
    with closing(open_backend(server.url)) as backend:
        backend.commit("p", [Put(name, b"x" * 256_000) for name in "abcdefghijkl"], "v")
        page = backend.scan("p", "a", "z", limit=100)
    assert 0 < len(page.rows) < 12
    assert page.resume == page.rows[-1].key


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_callers_client_resends_nothing_and_is_left_open(server, open_memory, protocol):
    with closing(Proxy(server.url)) as proxy:
        port = int(proxy.url.rpartition(":")[2])
        client = redis.Redis(HOST, port, password=PASSWORD, decode_responses=True, protocol=protocol)
        assert client.get_retry().get_retries() > 0
        connection = client.client_id()
        open_memory(RedisBackend(client)).close()
        assert client.client_id() == connection
        chat = open_memory(RedisBackend(client)).user("ada").chat("a")
        proxy.lose_reply_to(b"once")
        chat.append(user("once"))
        assert (proxy.replies_lost, chat.messages()) == (1, [user("once")])


def test_a_callers_cluster_client_spreads_users_over_the_nodes(cluster, open_memory):
    with redis.RedisCluster.from_url(cluster[0], decode_responses=True) as client:
        memory = open_memory(RedisBackend(client, prefix="spread"))
        use_every_call(memory)
        for n in range(12):
            memory.user(f"user {n}").remember("Hello")
        assert all(client.keys("spread:*", target_nodes=node) for node in client.get_primaries())


def test_a_partition_is_followed_while_its_slot_moves(cluster):
    url, client = cluster
    with closing(open_backend(f"{url}?prefix=moving")) as backend:
        backend.commit("p", [Put("a", b"1")], "v1")
        keys = list(client.scan_iter("moving:*"))
        slot, old = client.keyslot(keys[0]), client.get_node_from_key(keys[0])
        new = next(node for node in client.get_primaries() if node.port != old.port)
        source, target = (client.get_redis_connection(node).execute_command for node in (old, new))
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", source("CLUSTER", "MYID"))
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", target("CLUSTER", "MYID"))
        source("MIGRATE", HOST, new.port, "", 0, 5000, "AUTH", PASSWORD, "KEYS", *keys)
        backend.commit("p", [Put("b", b"2")], "v2")
        for run in (target, source):
            run("CLUSTER", "SETSLOT", slot, "NODE", target("CLUSTER", "MYID"))
        assert [row.value for row in backend.scan("p", "a", "z", limit=5).rows] == [b"1", b"2"]


def test_rediss_trusts_only_a_known_authority(tmp_path, open_memory):
    stores.address("redis")
    certificate, key, port = tmp_path / "certificate", tmp_path / "key", free_port()
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([find("openssl"), *request.split(), "-out", certificate, "-keyout", key], check=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with Redis("--tls-port", str(port), "--tls-auth-clients", "no", *files):
        url = f"rediss://:{PASSWORD}@{HOST}:{port}"
        refusal(StoreError, "not trusted", open_backend, url)
        use_every_call(open_memory(f"{url}?ssl_ca_certs={certificate}"))


def test_a_database_that_is_not_a_number_is_refused():
    refusal(InvalidInput, "database number", open_backend, f"redis://{HOST}:{free_port()}/memories")


def test_an_async_client_is_refused():
    refusal(InvalidInput, "not an async one", RedisBackend, redis.asyncio.Redis(host=HOST, port=free_port()))
