"""The port on Redis. A partition is a hash of its rows, and a sorted set of their keys, in one slot."""

import re
from collections.abc import Sequence
from functools import partial

from wellkept.errors import InvalidInput
from wellkept.storage.port import Delete, Expect, Page, Put, Row, Write, check_limits
from wellkept.storage.redis.link import Client, Link, connect
from wellkept.storage.remote import DEFAULT_NAME, ServerURL, warn_of_loss
from wellkept.storage.steps import check_open, conflict
from wellkept.values import digest

# A command holds up the whole server, so each is kept short.
_PAGE_ROWS = 512
_PAGE_BYTES = 2_000_000

# A row is stored as its version, a newline and its value.
_COMMIT = r"""
local rows, keys, commands = KEYS[1], KEYS[2], {}
for i = 1, #ARGV, 4 do
    local key, expected, action, row = unpack(ARGV, i, i + 3)
    if expected ~= 'any' then
        local found = redis.call('HGET', rows, key)
        if expected ~= (found and '=' .. found:match('^[^\n]*') or 'absent') then return 0 end
    end
    if action == 'put' then
        table.insert(commands, {'HSET', rows, key, row})
        table.insert(commands, {'ZADD', keys, 0, key})
    elseif action == 'delete' then
        -- First, because a full server refuses a script only if its first write needs memory.
        table.insert(commands, 1, {'HDEL', rows, key})
        table.insert(commands, 1, {'ZREM', keys, key})
    end
end
-- A script has no rollback, so whatever could fail must fail here: a key of another type, or a permission.
redis.call('HLEN', rows)
redis.call('ZCARD', keys)
for _, command in ipairs(commands) do
    if redis.acl_check_cmd and not redis.acl_check_cmd(unpack(command)) then
        return redis.error_reply('NOPERM ' .. command[1])
    end
end
for _, command in ipairs(commands) do redis.call(unpack(command)) end
return 1
"""

# Returns whether the range may hold more, then each key and its row.
_SCAN = """
local command, from, to, limit, room = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local keys, page = redis.call(command, KEYS[2], from, to, 'LIMIT', 0, limit), {}
for _, key in ipairs(keys) do
    local row = redis.call('HGET', KEYS[1], key)
    if not row then return redis.error_reply('some of its keys were evicted or deleted. Restore a backup') end
    table.insert(page, {key, row})
    room = room - #row
    if room < 0 then return {1, page} end
end
return {#keys == limit and 1 or 0, page}
"""


class RedisBackend:
    """Each call is one command. A `client` of the caller's is left open, and its retries are not used."""

    def __init__(self, client: Client | Link, *, prefix: str = DEFAULT_NAME) -> None:
        if not isinstance(client, Client | Link):
            raise InvalidInput(
                "RedisBackend takes a redis.Redis or a redis.RedisCluster, and not an async one."
            )
        if not isinstance(prefix, str) or not re.fullmatch(r"[\w:.-]{1,100}", prefix, re.ASCII):
            raise InvalidInput("A key prefix is 1 to 100 of the letters, the digits and _ : . -")
        self._link = client if isinstance(client, Link) else Link(client)
        self._prefix = prefix
        self._closed = False
        try:
            warn_of_loss("Redis", sorted({fix for node in self._link.settings() for fix in _fixes(node)}))
        except BaseException:
            self.close()
            raise

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        rows, _ = self._names(partition)
        found: dict[str, Row] = {}
        for first in range(0, len(keys), _PAGE_ROWS):
            wanted = keys[first : first + _PAGE_ROWS]
            stored = self._link.send(rows, "HMGET", rows, *wanted)
            found |= {key: _row(key, each) for key, each in zip(wanted, stored, strict=True) if each}
        return found

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        low, high = f"[{start}", f"({stop}"
        span = ("ZREVRANGEBYLEX", high, low) if reverse else ("ZRANGEBYLEX", low, high)
        names = self._names(partition)
        more, page = self._link.send(
            names[0], "EVAL", _SCAN, 2, *names, *span, min(limit, _PAGE_ROWS), _PAGE_BYTES
        )
        rows = [_row(key.decode(), stored) for key, stored in page]
        return Page(rows, rows[-1].key if more else None)

    def commit(self, partition: str, writes: Sequence[Write], version: str) -> None:
        check_limits(writes)
        names = self._names(partition)
        arguments = [argument for write in writes for argument in _arguments(write, version)]
        if not self._link.send(names[0], "EVAL", _COMMIT, 2, *names, *arguments):
            raise conflict()

    def scrub(self) -> bool:
        check_open(self._closed)
        return True

    def close(self) -> None:
        self._closed = True
        self._link.close()

    def _names(self, partition: str) -> tuple[str, str]:
        check_open(self._closed)
        stem = f"{self._prefix}:{{{digest(partition)}}}"
        return f"{stem}:rows", f"{stem}:keys"


def from_url(url: str, create: bool) -> RedisBackend:
    """`create` changes nothing, since Redis has no table to make."""
    parts = ServerURL(url, "prefix")
    link = Link(partial(connect, parts.for_driver, parts.timeout))
    return RedisBackend(link, prefix=parts.options.get("prefix", DEFAULT_NAME))


def _arguments(write: Write, version: str) -> tuple[str, str, str, bytes]:
    expected = write.expect.value if isinstance(write.expect, Expect) else f"={write.expect}"
    if isinstance(write, Put):
        return write.key, expected, "put", b"%b\n%b" % (version.encode(), write.value)
    return write.key, expected, "delete" if isinstance(write, Delete) else "check", b""


def _row(key: str, stored: bytes) -> Row:
    version, _, value = stored.partition(b"\n")
    return Row(key, value, version.decode())


def _fixes(settings: dict[str, str]) -> list[str]:
    """A setting that the host hides counts as safe. So does a volatile policy, since no key here expires."""
    durable = {"appendonly": "yes", "appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
    fixes = [f"{name} {value}" for name, value in durable.items() if settings.get(name, value) != value]
    if settings.get("maxmemory-policy", "").startswith("allkeys"):
        fixes.append("maxmemory-policy noeviction")
    return fixes
