"""The search engine's client. The other layers take the `elasticsearch` package's names from here."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager

from elasticsearch import (
    ApiError,
    AuthenticationException,
    AuthorizationException,
    BadRequestError,
    ConnectionTimeout,
    NotFoundError,
    SSLError,
    TransportError,
)
from elasticsearch import ConnectionError as EngineConnectionError
from elasticsearch import Elasticsearch as Engine
from elasticsearch.helpers import BulkIndexError, ScanError, bulk, scan
from elasticsearch.serializer import CompatibilityModeJsonSerializer, OrjsonSerializer

from notion_search_assets.engine.flavor import EitherEngineNode
from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import Cluster

__all__ = [
    "ApiError",
    "BadRequestError",
    "BulkIndexError",
    "ConnectionTimeout",
    "Engine",
    "EngineConnectionError",
    "EngineUnreachable",
    "NotFoundError",
    "OrjsonSerializer",
    "ScanError",
    "TransportError",
    "bulk",
    "connect",
    "explained_failures",
    "scan",
]

REQUEST_SECONDS = 120
"""A call that waits for longer work passes its own limit: `engine.options(request_timeout=...)`."""


class EngineUnreachable(SearchError):
    """Nothing answers at the cluster's address, not even with a refusal."""


def connect(cluster: Cluster, serializer: OrjsonSerializer | None = None) -> Engine:
    """A thread-safe client that talks to `cluster.url` and no other address. Sends nothing yet."""
    if cluster.ca_certs and not cluster.ca_certs.exists():
        raise SearchError(f"The engine's ca_certs, {cluster.ca_certs}, does not exist.")
    json = serializer or OrjsonSerializer()
    try:
        return Engine(
            cluster.url,
            headers=_authorization(cluster),
            node_class=EitherEngineNode,
            serializers={json.mimetype: json, CompatibilityModeJsonSerializer.mimetype: json},
            request_timeout=REQUEST_SECONDS,
            meta_header=False,
            **({"ca_certs": str(cluster.ca_certs)} if cluster.ca_certs else {}),  # type: ignore[arg-type]
        )
    except ValueError:
        raise SearchError(
            "The engine's url needs a scheme, a host and a port, as in https://localhost:9200. "
            "With ca_certs, the scheme must be https."
        ) from None


@contextmanager
def explained_failures(engine: Engine) -> Iterator[None]:
    """Turns an outage or refused credentials into a `SearchError`. Other errors pass through."""
    try:
        yield
    except (AuthenticationException, AuthorizationException) as error:
        is_blocked = "block_exception" in error.message
        raise SearchError(
            f"The search engine at {_address(engine)} refused the request ({error}). "
            + (
                "Check its free disk and its blocks, then run the command again."
                if is_blocked
                else "Check the engine's username, password or api_key, and their privileges."
            )
        ) from error
    except SSLError as error:
        raise SearchError(
            f"No secure connection to the search engine at {_address(engine)} ({error.message}). "
            "Check the scheme and host of its url, and set ca_certs to the file of its certificate authority."
        ) from error
    except (EngineConnectionError, ConnectionTimeout) as error:
        cause = error.errors[0] if error.errors else error
        raise EngineUnreachable(
            f"The search engine at {_address(engine)} does not answer ({cause}). "
            "Check that it is running, and whether its url needs https. Then run the command again."
        ) from error


def _authorization(cluster: Cluster) -> dict[str, str]:
    """Made here, because the library takes only ASCII, and quotes a header that it finds invalid."""
    if cluster.api_key and cluster.username:
        raise SearchError("The engine's settings hold both an api_key and a username. Keep one.")
    if cluster.api_key:
        key = cluster.api_key.get_secret_value().strip()
        if not (key.isascii() and key.isprintable()):
            raise SearchError("The engine's api_key holds a character that no key has. Copy it again.")
        return {"authorization": f"ApiKey {_base64(key) if ':' in key else key}"}
    password = cluster.password.get_secret_value() if cluster.password else ""
    if cluster.username:
        return {"authorization": f"Basic {_base64(f'{cluster.username}:{password}')}"}
    if password:
        raise SearchError("The engine's settings hold a password, but no username. Set both.")
    return {}


def _base64(text: str) -> str:
    return b64encode(text.encode(errors="surrogateescape")).decode()


def _address(engine: Engine) -> str:
    return next(iter(engine.transport.node_pool.all())).base_url
