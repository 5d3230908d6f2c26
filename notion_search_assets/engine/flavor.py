"""Where OpenSearch differs from Elasticsearch."""

import re
from typing import Any, Literal, NamedTuple

from elastic_transport import HttpHeaders, Urllib3HttpNode
from elasticsearch import Elasticsearch

from notion_search_assets.model.errors import SearchError

_VENDOR_TYPE = re.compile(r"vnd\.elasticsearch\+([\w-]+); compatible-with=\d+")


class EitherEngineNode(Urllib3HttpNode):
    """OpenSearch refuses the client's vendor media types, and lacks the header that the client demands."""

    def perform_request(  # type: ignore[override]
        self, method: str, target: str, *, headers: HttpHeaders, **options: Any
    ) -> Any:
        plain = HttpHeaders({name: _VENDOR_TYPE.sub(r"\1", value) for name, value in headers.items()})
        response = super().perform_request(method, target, headers=plain, **options)
        response.meta.headers["x-elastic-product"] = "Elasticsearch"
        return response


class Flavor(NamedTuple):
    name: Literal["opensearch", "elasticsearch"]
    version: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} {'.'.join(map(str, self.version))}"

    def repository_settings(self) -> dict[str, str]:
        """What a repository needs to keep each shard at `indices/<index id>/<shard>`."""
        return {"shard_path_type": "FIXED"} if self.name == "opensearch" else {}

    def can_restore(self, builder: Flavor) -> bool:
        """An engine reads its own snapshots, from no newer a version and at most one major version back."""
        return (
            self.name == builder.name
            and builder.version <= self.version
            and self.version[0] - builder.version[0] <= 1
        )


def flavor_of(engine: Elasticsearch) -> Flavor:
    """The cluster's engine, at the version of its oldest node."""
    # Not `GET /`, which is in an optional module of Elasticsearch. Only that engine has build flavors.
    answer = engine.nodes.info(filter_path="nodes.*.version,nodes.*.build_flavor").body
    if not isinstance(answer, dict) or "nodes" not in answer:
        raise SearchError("What answers at the engine's url is not a search engine. Check its port and path.")
    nodes = answer["nodes"].values()
    version = min(tuple(map(int, node["version"].partition("-")[0].split("."))) for node in nodes)
    return Flavor("elasticsearch" if any("build_flavor" in node for node in nodes) else "opensearch", version)
