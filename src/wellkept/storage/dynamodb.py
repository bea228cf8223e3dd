"""The backend for `dynamodb://TABLE`: a row is an item, and a commit is a transaction."""

import random
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import boto3
from botocore import exceptions as aws
from botocore.config import Config

from wellkept._base import forks
from wellkept._base.checks import checked_number
from wellkept._base.errors import InvalidInput, StoreError, StoreUnavailable, WellkeptError
from wellkept._base.immutable import immutable
from wellkept.storage.common import TIMEOUT, NoStore, check_open, conflict, translated
from wellkept.storage.port import Check, Delete, Expect, Page, Put, Row, Write, check_limits

__all__ = ["DynamoDBBackend"]

_URL_OPTIONS = ("region", "endpoint", "prefix", "partition_key", "sort_key", "timeout")
_KEYS_PER_BATCH = 100
_READ_ATTEMPTS = 3
_CREATION_SECONDS = 120.0

_TABLE_NAME = re.compile(r"(arn:[\w-]+:dynamodb:[\w-]+:\d+:table/)?[\w.-]{3,255}", re.ASCII)
_VALUE, _VERSION = "wk_value", "wk_version"
_ACTIONS = {Put: "Put", Delete: "Delete", Check: "ConditionCheck"}

Item = dict[str, Any]

_CAUGHT = (aws.ClientError, aws.BotoCoreError)
_COMMIT = "transact_write_items"

_THROTTLED = {
    "ProvisionedThroughputExceeded",
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "ThrottlingError",
    "ThrottlingException",
}
_NOT_APPLIED = {*_THROTTLED, "TransactionConflict"}
_BAD_CREDENTIALS = {
    "ExpiredTokenException",
    "IncompleteSignatureException",
    "InvalidSignatureException",
    "MissingAuthenticationTokenException",
    "UnrecognizedClientException",
}
_PERMISSIONS = {
    "batch_get_item": "dynamodb:BatchGetItem on it",
    "query": "dynamodb:Query on it",
    _COMMIT: "dynamodb:PutItem, dynamodb:DeleteItem and dynamodb:ConditionCheckItem on it",
    "create_table": "dynamodb:CreateTable, since it does not exist. Or run `wellkept init` as an administrator",
}


class DynamoDBBackend:
    """Stores rows in one DynamoDB table, which may hold other items too.

        memory = Memory(DynamoDBBackend("agents", region="eu-west-1"))

    Args:
        table: The table's name or ARN.
        client: Your own boto3 client, which keeps its settings and is left open. By default one is made from
            the usual AWS configuration.
        region: The AWS region, if not the configured one. Ignored with `client`.
        endpoint: The service's URL, if not the usual one. Ignored with `client`.
        prefix: The start of every partition key that the store uses.
        partition_key: The name of the table's partition key, a string attribute.
        sort_key: The name of the table's sort key, a string attribute.
        timeout: How many seconds a request may wait or be retried.
        create: Whether to create the table if it is missing.
    """

    def __init__(
        self,
        table: str,
        *,
        client: Any = None,
        region: str | None = None,
        endpoint: str | None = None,
        prefix: str = "wellkept:",
        partition_key: str = "pk",
        sort_key: str = "sk",
        timeout: float = TIMEOUT,
        create: bool = True,
    ) -> None:
        self._layout = _Layout(table, prefix, partition_key, sort_key)
        self._region, self._endpoint = region, endpoint
        self._timeout = checked_number(timeout, "timeout", least=0.1, most=86_400)
        self._client = client
        self._owns_client = client is None
        self._lock = threading.Lock()
        self._closed = False
        forks.watch(self)
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def get(self, partition: str, keys: Sequence[str]) -> dict[str, Row]:
        check_open(self._closed)
        wanted = [self._layout.key(partition, name) for name in dict.fromkeys(keys)]
        batches = (
            wanted[first : first + _KEYS_PER_BATCH] for first in range(0, len(wanted), _KEYS_PER_BATCH)
        )
        rows = (self._layout.row(item) for batch in batches for item in self._fetch(batch))
        return {row.key: row for row in rows}

    def scan(self, partition: str, start: str, stop: str, *, reverse: bool = False, limit: int) -> Page:
        check_open(self._closed)
        start = start or " "  # DynamoDB refuses an empty key, even as a bound.
        if start >= stop:
            return Page([], None)
        request = self._layout.between(partition, start, stop)
        reply = self._call("query", **request, ScanIndexForward=not reverse, Limit=limit, ConsistentRead=True)
        last = reply.get("LastEvaluatedKey")
        return Page([*map(self._layout.row, reply["Items"])], self._layout.name(last) if last else None)

    def commit(self, partition: str, writes: Sequence[Write], version: str) -> None:
        check_open(self._closed)
        check_limits(writes)
        needed = (each for each in writes if not isinstance(each, Check) or each.expect is not Expect.ANY)
        if actions := [self._layout.action(partition, each, version) for each in needed]:
            self._call(_COMMIT, TransactItems=actions)

    def scrub(self) -> bool:
        check_open(self._closed)
        return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._owns_client and self._client:
                self._client.close()

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        if self._owns_client:
            self._client = None
        else:
            self._client.close()  # Drops the child's copies of the connections. It opens new ones as needed.

    def _prepare(self, create: bool) -> None:
        """Finds the table by reading from it, which checks its keys too and needs no further permission."""
        pauses = _RetryPauses(_CREATION_SECONDS)
        asked = False
        while True:
            try:
                self.get("store", ["probe"])
                return
            except _NoTable as missing:
                if not create:
                    raise
                pauses.wait(missing)
            if not asked:
                asked = True
                with suppress(_TableExists):
                    self._call("create_table", **self._layout.definition())

    def _fetch(self, keys: list[Item]) -> list[Item]:
        table = self._layout.table
        pauses = _RetryPauses(self._timeout)
        items: list[Item] = []
        while True:
            reply = self._call("batch_get_item", RequestItems={table: {"Keys": keys, "ConsistentRead": True}})
            items += (item for found in reply["Responses"].values() for item in found)
            left = [key for each in reply.get("UnprocessedKeys", {}).values() for key in each["Keys"]]
            if not left:
                return items
            if len(left) < len(keys):
                # A reply stops at 1 MB of one partition. That is progress, not throttling.
                pauses = _RetryPauses(self._timeout)
            else:
                pauses.wait(_throttled(self._layout))
            keys = left

    def _call(self, operation: str, **request: Any) -> Any:
        """Sends a request, and retries if it had no effect. If the outcome is unknown, a commit is not retried."""

        def send() -> Any:
            return getattr(self._connect(), operation)(**request)

        pauses = _RetryPauses(self._timeout)
        attempts = 1 if operation == _COMMIT else _READ_ATTEMPTS
        while True:
            try:
                return translated(send, _CAUGHT, partial(_explain, self._layout, operation))
            except _NotApplied as refusal:
                pauses.wait(refusal)
            except StoreUnavailable as outage:
                if not (attempts := attempts - 1):
                    raise
                pauses.wait(outage)

    def _connect(self) -> Any:
        with self._lock:
            if self._client is None:
                config = Config(
                    connect_timeout=min(self._timeout, 3.0),
                    read_timeout=self._timeout,
                    retries={"total_max_attempts": 1},
                    max_pool_connections=64,
                )
                try:
                    self._client = boto3.Session().client(
                        "dynamodb", region_name=self._region, endpoint_url=self._endpoint, config=config
                    )
                except ValueError:
                    raise InvalidInput(
                        "DynamoDB's region or endpoint is malformed. They look like eu-west-1 and https://host."
                    ) from None
            return self._client


def from_url(url: str, create: bool) -> DynamoDBBackend:
    # Not urlsplit: an ARN is no host, and "#", which prefixes often hold, starts no fragment here.
    table, _, query = url.strip().partition("://")[2].partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    options: dict[str, Any] = dict(pairs)
    if len(options) < len(pairs) or options.keys() - _URL_OPTIONS:
        raise InvalidInput(f"A DynamoDB URL takes these options, once each: {', '.join(_URL_OPTIONS)}.")
    with suppress(KeyError, ValueError):
        options["timeout"] = float(options["timeout"])
    return DynamoDBBackend(table.removesuffix("/"), create=create, **options)


@immutable
class _Layout:
    """Maps rows to a table's items, and builds the requests for them."""

    table: str
    prefix: str
    partition_key: str
    sort_key: str

    def __post_init__(self) -> None:
        if not _TABLE_NAME.fullmatch(self.table):
            raise InvalidInput(
                "A DynamoDB table's name is 3 to 255 letters, digits, dots, dashes and underscores. Write "
                "dynamodb://TABLE, and leave credentials to the usual AWS configuration."
            )
        if len({self.partition_key, self.sort_key, _VALUE, _VERSION} - {""}) < 4:
            raise InvalidInput("partition_key and sort_key must name two different attributes of the table.")

    def key(self, partition: str, name: str) -> Item:
        return {self.partition_key: {"S": self.prefix + partition}, self.sort_key: {"S": name}}

    def name(self, item: Item) -> str:
        return str(item[self.sort_key]["S"])

    def row(self, item: Item) -> Row:
        if _VALUE not in item or _VERSION not in item:
            raise StoreError(
                f"The DynamoDB table {self.table} has other items among wellkept's. Choose another prefix."
            )
        return Row(self.name(item), item[_VALUE]["B"], item[_VERSION]["S"])

    def action(self, partition: str, write: Write, version: str) -> Item:
        key = self.key(partition, write.key)
        action: Item = {"TableName": self.table}
        if isinstance(write, Put):
            action["Item"] = key | {_VALUE: {"B": write.value}, _VERSION: {"S": version}}
        else:
            action["Key"] = key
        if write.expect is Expect.ABSENT:
            action["ConditionExpression"] = "attribute_not_exists(#sort)"
            action["ExpressionAttributeNames"] = {"#sort": self.sort_key}
        elif write.expect is not Expect.ANY:
            action["ConditionExpression"] = f"{_VERSION} = :version"
            action["ExpressionAttributeValues"] = {":version": {"S": write.expect}}
        return {_ACTIONS[type(write)]: action}

    def between(self, partition: str, start: str, stop: str) -> Item:
        # BETWEEN includes both ends. DEL follows every printable character, so no key lies from here to `stop`.
        last = f"{stop[:-1]}{chr(ord(stop[-1]) - 1)}\x7f"
        return {
            "TableName": self.table,
            "KeyConditionExpression": "#partition = :partition AND #sort BETWEEN :first AND :last",
            "ExpressionAttributeNames": {"#partition": self.partition_key, "#sort": self.sort_key},
            "ExpressionAttributeValues": {
                ":partition": {"S": self.prefix + partition},
                ":first": {"S": start},
                ":last": {"S": last},
            },
        }

    def definition(self) -> Item:
        keys = {self.partition_key: "HASH", self.sort_key: "RANGE"}
        return {
            "TableName": self.table,
            "KeySchema": [{"AttributeName": name, "KeyType": kind} for name, kind in keys.items()],
            "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in keys],
            "BillingMode": "PAY_PER_REQUEST",
        }


class _RetryPauses:
    """Random pauses that grow longer, until a deadline."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._longest = 0.02

    def wait(self, otherwise: StoreError) -> None:
        pause = random.SystemRandom().uniform(0, self._longest)
        if time.monotonic() + pause > self._deadline:
            raise otherwise
        time.sleep(pause)
        self._longest = min(2 * self._longest, 1.0)


class _NoTable(NoStore):
    """The table does not exist, or is still being made."""


class _TableExists(StoreError):
    """Another process has just made the table."""


class _NotApplied(StoreUnavailable):
    """The request had no effect, so even a commit may be sent again."""


def _explain(layout: _Layout, operation: str, error: Exception) -> WellkeptError:
    """Turns boto3's error into one that names the cause and the fix.

    It gives AWS's code and never its message, which may quote a refused signature with its session token.
    """
    if isinstance(error, aws.ClientError):
        return _explain_reply(layout, operation, error.response)
    cause = type(error).__name__
    if isinstance(error, aws.ConnectionError | aws.HTTPClientError | aws.ChecksumError):
        problem = f"is out of reach ({cause}). Check the network, the region and the endpoint."
        return StoreUnavailable(_about(layout, problem))
    if isinstance(error, aws.NoRegionError):
        problem = "has no region. Set AWS_DEFAULT_REGION, or add ?region= to the URL."
    else:
        problem = f"cannot be used ({cause}). Check the AWS credentials and profile."
    return StoreError(_about(layout, problem))


def _throttled(layout: _Layout) -> StoreError:
    return _NotApplied(_about(layout, "is throttling requests. Raise its capacity, or try again later."))


def _explain_reply(layout: _Layout, operation: str, reply: Mapping[str, Any]) -> WellkeptError:
    reasons = {reason.get("Code", "None") for reason in reply.get("CancellationReasons", ())} - {"None"}
    codes = reasons or {reply.get("Error", {}).get("Code", "")}
    details = reply.get("ResponseMetadata", {})
    # A client that retries by itself may have got an earlier attempt through, whatever the last one says.
    resent = operation == _COMMIT and details.get("RetryAttempts")
    if resent or details.get("HTTPStatusCode", 0) >= 500 or "TransactionInProgressException" in codes:
        return StoreUnavailable(_about(layout, f"did not confirm a request ({_named(codes)}). Try again."))
    if not codes <= {*_NOT_APPLIED, "ConditionalCheckFailed"}:
        return _explain_refusal(layout, operation, codes)
    if "ConditionalCheckFailed" in codes:
        return conflict()
    if codes & _THROTTLED:
        return _throttled(layout)
    return _NotApplied(_about(layout, "is busy with other writes to the same items. Try again."))


def _explain_refusal(layout: _Layout, operation: str, codes: set[str]) -> StoreError:
    if "ResourceNotFoundException" in codes:
        return _NoTable(_about(layout, "does not exist. Check its name and region, or run `wellkept init`."))
    if "ResourceInUseException" in codes:
        return _TableExists(_about(layout, "exists already."))
    if "AccessDeniedException" in codes:
        problem = f"is closed to these AWS credentials. Grant them {_PERMISSIONS[operation]}."
    elif codes & _BAD_CREDENTIALS:
        problem = f"refused the AWS credentials ({_named(codes)}). Check them, and this machine's clock."
    elif "ValidationException" in codes and operation == "batch_get_item":
        problem = (
            f"is not keyed by the strings {layout.partition_key} and {layout.sort_key}. "
            "Name its keys with the options partition_key and sort_key, or use another table."
        )
    else:
        problem = f"refused a request ({_named(codes)})."
    return StoreError(_about(layout, problem))


def _about(layout: _Layout, problem: str) -> str:
    return f"The DynamoDB table {layout.table} {problem}"


def _named(codes: set[str]) -> str:
    return ", ".join(sorted(codes))
