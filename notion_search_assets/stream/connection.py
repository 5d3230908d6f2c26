"""How clients reach the cluster, and what happens when it does not answer."""

import logging
import re
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.kafka import (
    MAX_MESSAGE_BYTES,
    ensure_broker,
    revive_broker,
    running_broker,
)
from notion_search_assets.storage.home import Home

log = logging.getLogger(__name__)


PATIENCE_SECONDS = 30.0
"""How long an outage may last before it becomes an error, unless the caller says otherwise."""
REQUEST_SECONDS = 3.0

_DEFAULTS = {
    "client.id": "notion-search",
    "message.max.bytes": MAX_MESSAGE_BYTES,
    "reconnect.backoff.max.ms": 1000,
    "socket.nagle.disable": True,
    "enable.metrics.push": False,
    # The library would print each failed attempt. The cause reaches the user through `error_cb`.
    "log_level": 0,
    "allow.auto.create.topics": False,
}
_PASSING = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._WAIT_COORD,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    # A new topic takes a moment to reach every broker.
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}
_SECRET_PROPERTY = re.compile(r"password|passphrase|secret|pem|\.config")


def is_passing(error: KafkaError) -> bool:
    """Whether the same request may succeed later."""
    return error.retriable() or error.code() in _PASSING


def answer[T](request: Future[T]) -> T:
    """The result of an admin request, whose own timeout does not always fire."""
    try:
        return request.result(REQUEST_SECONDS + 1)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT)) from None


class Connection:
    """Starts the local broker, unless a cluster is configured."""

    def __init__(self, home: Home, patience: float = PATIENCE_SECONDS) -> None:
        self.settings = home.settings.kafka
        self.row_topics = list(dict.fromkeys(home.settings.rows.topics))
        if self.settings.dead_letter_topic in self.row_topics:
            raise SearchError("kafka.dead_letter_topic is one of rows.topics. Give it a topic of its own.")
        self.patience, self._home = patience, home
        self._servers = self.settings.bootstrap_servers or ensure_broker(home)
        self._properties = {name: value.get_secret_value() for name, value in self.settings.client.items()}
        self._faults: dict[int, str] = {}
        self._has_answered = False
        self.admin = self.client(AdminClient)

    def client[T](
        self,
        kind: Callable[[dict[str, Any]], T],
        tuning: dict[str, Any] | None = None,
        required: dict[str, Any] | None = None,
    ) -> T:
        """`kafka.client` overrides `tuning`, but not `required`."""
        # A callback that held `self` would keep the clients' threads alive until a garbage collection.
        faults = self._faults
        fixed = {
            "bootstrap.servers": self._servers,
            "error_cb": lambda error: faults.update({error.code(): error.str()}),
        }
        try:
            return kind(_DEFAULTS | (tuning or {}) | self._properties | (required or {}) | fixed)
        except KafkaException as error:
            raise SearchError(
                f"The setting kafka.client is wrong: {self._hide(error.args[0].str())}"
            ) from None

    def retry[T](self, request: Callable[[], T]) -> T:
        """The result of `request`, which is repeated through an outage."""
        began = time.monotonic()
        reported = False
        while True:
            try:
                result = request()
            except KafkaException as failure:
                error = failure.args[0]
            else:
                self._has_answered = True
                self._faults.clear()
                return result
            self.admin.poll(0)
            self._refuse_credentials()
            if not is_passing(error):
                raise self.refusal(error)
            waited = time.monotonic() - began
            outage = f"Kafka at {self._servers} does not answer ({self._cause(error)})"
            if waited >= self.patience:
                raise SearchError(
                    f"{outage}. Check that it is running, and the settings kafka.bootstrap_servers and "
                    "kafka.client. Then run the command again."
                )
            if waited > 1 and not reported:
                log.info("%s. Trying again.", outage)
                reported = True
            if not self.settings.bootstrap_servers:
                self._revive_local_broker()
            time.sleep(min(0.02 + waited / 4, 1))

    def refusal(self, error: KafkaError) -> SearchError:
        topics = ", ".join(self.row_topics or [self.settings.topic])
        return SearchError(
            f"Kafka at {self._servers} refused a request: {self._hide(error.str())} ({error.name()}). "
            f"Check the limits of {topics} and {self.settings.dead_letter_topic}, "
            f"and this client's rights to them and to the group {self.settings.group}."
        )

    def _revive_local_broker(self) -> None:
        revive_broker(self._home)
        if running_broker(self._home) not in (None, self._servers):
            raise SearchError("The local Kafka has started on another port. Run the command again.")

    def _refuse_credentials(self) -> None:
        # Once they have worked, the same errors mean that a broker went down during a handshake.
        fault = self._faults.get(KafkaError._AUTHENTICATION) or self._faults.get(KafkaError._SSL)
        if fault and not self._has_answered:
            raise SearchError(
                f"No secure connection to Kafka at {self._servers}: {self._hide(fault)}. "
                "Check the TLS and SASL properties in kafka.client."
            )

    def _cause(self, error: KafkaError) -> str:
        faults = self._faults
        return self._hide(faults.get(KafkaError._RESOLVE) or faults.get(KafkaError._TRANSPORT) or error.str())

    def _hide(self, text: str) -> str:
        for name, value in self._properties.items():
            if value and _SECRET_PROPERTY.search(name):
                text = text.replace(value, "***")
        return text
