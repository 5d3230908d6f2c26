"""A topic's partitions, and where a group stands in them."""

from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.kafka import MAX_MESSAGE_BYTES, broker_has_run
from notion_search_assets.storage.home import Home
from notion_search_assets.stream.connection import REQUEST_SECONDS, Connection, answer

READER_PROPERTIES = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    # Transaction markers take up offsets but are never delivered. Only this event tells of the last ones.
    "enable.partition.eof": True,
}
READER_TUNING = {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10}


def is_in_use(home: Home) -> bool:
    """Whether there can be a change topic at all. Starts nothing."""
    return bool(home.settings.kafka.bootstrap_servers) or broker_has_run(home)


class Span(NamedTuple):
    """A partition holds the offsets from `low` up to `high`, and its reader goes on from `position`."""

    low: int
    high: int
    position: int

    @property
    def lost(self) -> int:
        """Events that went unread. If the log was cut short their number is unknown, and given as one."""
        return 1 if self.position > self.high else max(self.low - self.position, 0)

    @property
    def start(self) -> int:
        """The first offset to read."""
        return self.low if self.lost else self.position

    @property
    def waiting(self) -> int:
        return self.high - self.start


class Topic:
    """A topic and the group that reads it. If it is absent, it is created, unless `partitions` is None."""

    def __init__(self, connection: Connection, name: str, partitions: int | None, group: str) -> None:
        self.name = name
        self.group = group
        self._connection = connection
        self._admin = connection.admin
        self._new_partitions = partitions
        connection.retry(self._create_if_absent)

    @classmethod
    def of_changes(cls, connection: Connection) -> Topic:
        settings = connection.settings
        return cls(connection, settings.topic, settings.partitions, settings.group)

    @classmethod
    def all_consumed(cls, connection: Connection) -> list[Topic]:
        """The user's own topics if there are any, and otherwise the product's."""
        theirs = [cls(connection, name, None, connection.settings.group) for name in connection.row_topics]
        return theirs or [cls.of_changes(connection)]

    @classmethod
    def of_dead_letters(cls, connection: Connection) -> Topic:
        settings = connection.settings
        return cls(connection, settings.dead_letter_topic, 1, f"{settings.group}.dead-letters")

    def spans(self) -> dict[int, Span]:
        def ask() -> dict[int, Span]:
            partitions = [TopicPartition(self.name, number) for number in self._partitions()]
            # In this order, so that traffic in between makes no position seem out of bounds.
            low = self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
            committed = checked(self._reader.committed(partitions, REQUEST_SECONDS))
            high = self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
            return {
                each.partition: Span(low[each.partition], high[each.partition], max(each.offset, 0))
                for each in committed
            }

        return self._connection.retry(ask)

    def peek(self, starts: Mapping[int, int], count: int) -> list[Message]:
        """Up to `count` messages of each partition, from the given offsets. Joins no group."""

        def read() -> list[Message]:
            found = []
            wanted = dict.fromkeys(starts, count)
            with closing(self._new_reader()) as reader:
                reader.assign([TopicPartition(self.name, *start) for start in starts.items()])
                while any(wanted.values()):
                    message = reader.poll(REQUEST_SECONDS)
                    if message is None:
                        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                    error = message.error()
                    if error and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    partition, _ = place_of(message)
                    if error:
                        wanted[partition] = 0
                    elif wanted[partition]:
                        found.append(message)
                        wanted[partition] -= 1
                    if not wanted[partition]:
                        reader.pause([TopicPartition(self.name, partition)])
            return found

        return self._connection.retry(read) if starts else []

    def store(self, offsets: Mapping[int, int]) -> None:
        """Sets the offsets of a group that has no members."""
        partitions = [TopicPartition(self.name, *each) for each in offsets.items()]
        self._connection.retry(lambda: checked(self._reader.commit(offsets=partitions, asynchronous=False)))

    @cached_property
    def _reader(self) -> Consumer:
        """For the group's offsets, because the admin client can hang when a coordinator restarts."""
        return self._new_reader()

    def _new_reader(self) -> Consumer:
        required = READER_PROPERTIES | {"group.id": self.group, "auto.offset.reset": "earliest"}
        return self._connection.client(Consumer, READER_TUNING, required)

    def _partitions(self) -> list[int]:
        topic = self._admin.list_topics(self.name, timeout=REQUEST_SECONDS).topics[self.name]
        if topic.error:
            raise KafkaException(topic.error)
        return list(topic.partitions)

    def _offsets(self, partitions: list[TopicPartition], which: OffsetSpec) -> dict[int, int]:
        answers = self._admin.list_offsets(
            dict.fromkeys(partitions, which),
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=REQUEST_SECONDS,
        )
        return {each.partition: answer(future).offset for each, future in answers.items()}

    def _create_if_absent(self) -> None:
        """Asks first, because a client may have the right to use a topic and none to create it."""
        try:
            self._partitions()
        except KafkaException as absent:
            if absent.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
            if self._new_partitions is None:
                raise SearchError(
                    f"rows.topics names {self.name}, which does not exist. Check the name, or create the "
                    "topic: Debezium does so only with its table's first event."
                ) from None
            topic = NewTopic(
                self.name, self._new_partitions, config={"max.message.bytes": str(MAX_MESSAGE_BYTES)}
            )
            try:
                answer(self._admin.create_topics([topic], request_timeout=REQUEST_SECONDS)[self.name])
            except KafkaException as failure:
                if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
            self._partitions()


def checked(partitions: list[TopicPartition]) -> list[TopicPartition]:
    """Kafka can answer a request with success and still fail some of its partitions."""
    for each in partitions:
        if each.error:
            raise KafkaException(each.error)
    return partitions


def place_of(message: Message) -> tuple[int, int]:
    """The partition and offset, which every fetched message has."""
    partition, offset = message.partition(), message.offset()
    assert partition is not None and offset is not None
    return partition, offset
