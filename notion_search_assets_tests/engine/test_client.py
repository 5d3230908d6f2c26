import uuid

import pytest

from notion_search_assets.engine.client import bulk, connect, explained_failures, scan
from notion_search_assets.engine.flavor import Flavor, flavor_of
from notion_search_assets.model.errors import SearchError
from notion_search_assets.settings import Cluster
from notion_search_assets_tests.services.sockets import closed_port


def test_the_client_and_its_helpers_work_on_opensearch(engine):
    index = f"client-{uuid.uuid4().hex}"
    engine.indices.create(index=index)
    try:
        bulk(engine, ({"_index": index, "_id": n, "text": "안녕"} for n in range(5)), refresh=True)
        assert [hit["_source"] for hit in scan(engine, index=index, size=2)] == [{"text": "안녕"}] * 5
    finally:
        engine.indices.delete(index=index)
    assert str(flavor_of(engine)) == "opensearch 3.5.0"


@pytest.mark.parametrize(
    ("builder", "fits"),
    [
        (Flavor("elasticsearch", (8, 19, 0)), True),
        (Flavor("elasticsearch", (9, 6, 0)), False),
        (Flavor("elasticsearch", (7, 17, 0)), False),
        (Flavor("opensearch", (9, 5, 0)), False),
    ],
)
def test_a_cluster_restores_only_its_own_engines_recent_snapshots(builder, fits):
    assert Flavor("elasticsearch", (9, 5, 0)).can_restore(builder) == fits


def test_a_bad_url_is_refused_without_its_password():
    with pytest.raises(SearchError, match="needs a scheme") as raised:
        connect(Cluster(url="ada:hunter2@127.0.0.1"))
    assert "hunter2" not in str(raised.value)


def test_an_outage_names_the_address():
    with closed_port() as url:
        engine = connect(Cluster(url=url))
        with pytest.raises(SearchError, match=f"{url} does not answer"), explained_failures(engine):
            engine.cluster.health()
