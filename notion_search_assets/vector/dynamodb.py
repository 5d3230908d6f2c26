"""Page state in DynamoDB: an item for each page, written on the condition that it is still as it was read."""

import time
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import batched
from typing import Any

import boto3
import xxhash
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import DynamoDbSettings
from notion_search_assets.storage.manifests import require_format
from notion_search_assets.vector.generations import Namespace
from notion_search_assets.vector.page_state import PageState, StateConflict

_FORMAT = 1
# An item holds 400 KB. A larger state goes on in further items, which are written before the page's own.
_PART_BYTES = 380_000
_KEYS_PER_READ = 100
_WRITES_AT_ONCE = 16
_ATTEMPTS = 10

_Item = dict[str, Any]


class DynamoPageStates:
    def __init__(self, settings: DynamoDbSettings) -> None:
        self._settings, self._table = settings, str(settings.table)

    def identity(self) -> str:
        return self._created

    def get(self, namespace: Namespace, page_ids: Collection[str]) -> dict[str, PageState]:
        with self._using_table():
            items = self._read([_key(namespace.name, id) for id in set(page_ids)])
            return dict(self._states(namespace, items))

    def all(self, namespace: Namespace) -> Iterator[tuple[str, PageState]]:
        with self._using_table():
            yield from self._states(namespace, self._query(namespace.name))

    def put(
        self, namespace: Namespace, states: Mapping[str, PageState | None], read: Mapping[str, PageState]
    ) -> None:
        with self._using_table(), ThreadPoolExecutor(_WRITES_AT_ONCE) as threads:
            list(threads.map(lambda id: self._put(namespace, id, states[id], read.get(id)), states))

    def drop(self, namespace: Namespace) -> None:
        with self._using_table(), ThreadPoolExecutor(_WRITES_AT_ONCE) as threads:
            for partition in (namespace.name, _overflow(namespace)):
                for items in batched(self._query(partition), 1_000):
                    list(threads.map(self._delete, (_key(partition, item["page"]["S"]) for item in items)))

    def describe(self) -> str:
        """Creates nothing."""
        with self._failures():
            table = self._table_or_none()
        return (
            f"{self._table} is {table['TableStatus'].lower()}" if table else f"{self._table} is not made yet"
        )

    def _put(
        self, namespace: Namespace, page_id: str, state: PageState | None, read: PageState | None
    ) -> None:
        text, key = state.to_json() if state else b"", _key(namespace.name, page_id)
        # What is to be written passes too, since the client sends a request again if its answer is lost.
        tags = {":read": {"S": _tag(read.to_json() if read else b"")}, ":new": {"S": _tag(text)}}
        request = {
            "TableName": self._table,
            "ConditionExpression": "tag IN (:read, :new)"
            + ("" if read and state else " OR attribute_not_exists(tag)"),
            "ExpressionAttributeValues": tags,
            "ReturnValues": "ALL_OLD",
        }
        try:
            if state is None:
                answer = self._client.delete_item(Key=key, **request)
            else:
                answer = self._client.put_item(Item=self._with_parts(namespace, key, text), **request)
        except self._client.exceptions.ConditionalCheckFailedException:
            raise StateConflict(namespace.workspace) from None
        if (old := answer.get("Attributes")) and old["tag"] != tags[":new"]:
            for part in _part_keys(namespace, old):
                self._delete(part)

    def _with_parts(self, namespace: Namespace, key: _Item, text: bytes) -> _Item:
        """A page's item, once its further parts are stored."""
        packed = zlib.compress(text, 1)
        first, *rest = (packed[start : start + _PART_BYTES] for start in range(0, len(packed), _PART_BYTES))
        item = key | {
            "format": {"N": str(_FORMAT)},
            "tag": {"S": _tag(text)},
            "parts": {"N": str(len(rest))},
            "packing": {"S": xxhash.xxh64_hexdigest(packed)},
            "state": {"B": first},
        }
        for part_key, part in zip(_part_keys(namespace, item), rest, strict=True):
            self._client.put_item(TableName=self._table, Item=part_key | {"state": {"B": part}})
        return item

    def _states(self, namespace: Namespace, items: Iterator[_Item]) -> Iterator[tuple[str, PageState]]:
        for item in items:
            require_format(f"The page state in {self._table}", int(item["format"]["N"]), _FORMAT)
            keys = _part_keys(namespace, item)
            parts = {part["page"]["S"]: part["state"]["B"] for part in self._read(keys)}
            if len(parts) == len(keys):
                packed = b"".join([item["state"]["B"], *(parts[key["page"]["S"]] for key in keys)])
                yield item["page"]["S"], PageState.from_json(zlib.decompress(packed))
                continue
            # A reader without the lock can meet a page as it is replaced.
            newer = list(self._read([_key(namespace.name, item["page"]["S"])]))
            if newer == [item]:
                raise SearchError(
                    f"Items of {self._table} are missing. Set dynamodb.table to a new one, and build again."
                )
            yield from self._states(namespace, iter(newer))

    def _read(self, keys: Sequence[_Item]) -> Iterator[_Item]:
        for batch in batched(keys, _KEYS_PER_READ):
            request, idle = {self._table: {"Keys": batch, "ConsistentRead": True}}, 0
            # A key that was left unprocessed would look like a new page.
            while request:
                if idle == _ATTEMPTS:
                    raise SearchError(f"{self._table} is throttled. Raise its capacity, then try again.")
                time.sleep(0.02 * (2**idle - 1))
                answer = self._client.batch_get_item(RequestItems=request)
                items = answer["Responses"].get(self._table, [])
                yield from items
                request, idle = answer.get("UnprocessedKeys", {}), 0 if items else idle + 1

    def _query(self, partition: str) -> Iterator[_Item]:
        pages = self._client.get_paginator("query").paginate(
            TableName=self._table,
            KeyConditionExpression="#namespace = :name",
            ExpressionAttributeNames={"#namespace": "namespace"},
            ExpressionAttributeValues={":name": {"S": partition}},
            ConsistentRead=True,
        )
        return (item for page in pages for item in page["Items"])

    def _delete(self, key: _Item) -> None:
        self._client.delete_item(TableName=self._table, Key=key)

    @cached_property
    def _client(self) -> Any:
        session = boto3.Session(region_name=self._settings.region, **self._settings.credentials())
        config = Config(retries={"mode": "standard", "max_attempts": _ATTEMPTS}, max_pool_connections=64)
        return session.client("dynamodb", endpoint_url=self._settings.endpoint_url, config=config)

    @cached_property
    def _created(self) -> str:
        """Makes the table if there is none."""
        with self._failures():
            table = self._table_or_none()
            if table is None or table["TableStatus"] == "CREATING":
                with suppress(self._client.exceptions.ResourceInUseException):
                    self._create()
                self._client.get_waiter("table_exists").wait(TableName=self._table, WaiterConfig={"Delay": 2})
                table = self._client.describe_table(TableName=self._table)["Table"]
            return f"@{self._table}/{table['CreationDateTime'].timestamp()}"

    def _create(self) -> None:
        keys = {"namespace": "HASH", "page": "RANGE"}
        self._client.create_table(
            TableName=self._table,
            KeySchema=[{"AttributeName": name, "KeyType": kind} for name, kind in keys.items()],
            AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
            BillingMode="PAY_PER_REQUEST",
        )

    def _table_or_none(self) -> Any:
        try:
            return self._client.describe_table(TableName=self._table)["Table"]
        except self._client.exceptions.ResourceNotFoundException:
            return None

    @contextmanager
    def _using_table(self) -> Iterator[None]:
        self.identity()
        with self._failures():
            yield

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise SearchError(
                f"DynamoDB failed on {self._table} ({error}). Check the dynamodb settings and their "
                "permissions, then run the command again."
            ) from error


def _key(partition: str, name: str) -> _Item:
    return {"namespace": {"S": partition}, "page": {"S": name}}


def _overflow(namespace: Namespace) -> str:
    return f"{namespace.name}/parts"


def _part_keys(namespace: Namespace, item: _Item) -> list[_Item]:
    name = f"{item['page']['S']}/{item['packing']['S']}"
    return [_key(_overflow(namespace), f"{name}/{number}") for number in range(int(item["parts"]["N"]))]


def _tag(text: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(text)
