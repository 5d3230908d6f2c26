"""Erasing a workspace."""

from concurrent.futures import ThreadPoolExecutor, wait

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from notion_search_assets import SearchError
from notion_search_assets.engine.client import scan
from notion_search_assets.lake.avro_files import bucket_of
from notion_search_assets.lake.store import Lake
from notion_search_assets.lexical.writer import IndexWriter
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.workflows.cutover import roll_back
from notion_search_assets.workflows.erase import erase, lift_erasure
from notion_search_assets.workflows.ingest import ingest
from notion_search_assets.workflows.live import cursor_name, drain_build
from notion_search_assets.workflows.retention import forget_build
from notion_search_assets_tests.records import EVERY_MEMBER, block, page, space
from notion_search_assets_tests.services.sockets import closed_port
from notion_search_assets_tests.waiting import wait_until

# It shares its lake files with the workspace that stays.
LEAVING = next(name for n in range(99) if bucket_of(name := f"leaving-{n}") == bucket_of("acme"))
SECRET = "zanzibar"


def workspace(name, text):
    top = page("p", text, workspace=name, permissions=[EVERY_MEMBER])
    return [space(name), top, block("trashed", "p", text, workspace=name, alive=False)]


def indexed_workspaces(product):
    """In every index of every build, tombstones included."""
    indices = f"{product.home.settings.lexical.prefix}-*"
    return {hit["_routing"] for hit in scan(product.engine, index=indices)}


def files_holding(product, text):
    files = (path for path in product.home.root.rglob("*") if path.is_file() and "input-" not in path.name)
    # Dagster's event log is the user's to keep or wipe.
    files = (path for path in files if not path.is_relative_to(product.home.dagster))
    return {
        path.relative_to(product.home.root).parts[0] for path in files if text.encode() in path.read_bytes()
    }


def test_an_erased_workspace_leaves_everything_and_nothing_brings_it_back(new_product):
    product = new_product(kafka={})
    product.ingest(*workspace("acme", "otters"), *workspace(LEAVING, SECRET))
    faulty = product.home.root / "input-faulty.jsonl"
    faulty.write_bytes(space(LEAVING).to_json() + f"\n{SECRET} is no record".encode())
    ingest(product.home, [faulty])
    product.build()
    product.sync(block("live", "p", f"more {SECRET}", workspace=LEAVING), block("live", "p", "more otters"))
    product.build()
    assert files_holding(product, SECRET) >= {"artifacts", "builds", "databases", "quarantine", "vectors"}

    assert erase(product.home, LEAVING) > 0
    assert (files_holding(product, SECRET), indexed_workspaces(product)) == (set(), {"acme"})
    lake = Lake(product.home)
    assert set(product.home.lake.rglob("*.avro")) == set(map(lake.path, lake.manifest().files))
    assert not any(file.partial for file in lake.manifest().files)
    with pytest.raises(SearchError, match="no workspace"):
        product.find(SECRET, workspace=LEAVING)
    with pytest.raises(SearchError, match="was erased"):
        product.ingest(*workspace(LEAVING, SECRET))

    product.sync(block("late", "p", SECRET, workspace=LEAVING), block("late", "p", "beavers"))
    roll_back(product.home, product.spark)
    assert product.build().chunks_embedded == 0
    assert (files_holding(product, SECRET), indexed_workspaces(product)) == (set(), {"acme"})
    assert product.find("beavers") == product.find("beavers", mode="vector") == {"p"}
    assert not any(product.verify().found)

    lift_erasure(product.home, LEAVING)
    assert product.ingest(*workspace(LEAVING, "anew")).changed == 3


def test_a_lake_of_the_users_own_and_a_write_on_its_way_bring_nothing_back(
    new_product, tmp_path, monkeypatch
):
    rows = [record._asdict() for record in (*workspace("acme", "otters"), *workspace(LEAVING, SECRET))]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "records.parquet")
    product = new_product(lake={"path": str(tmp_path)})
    product.build("lexical")
    mirror = Mirror(product.home)
    mirror.merge(LEAVING, [block("late", "p", SECRET, workspace=LEAVING)], mirror.lake.manifest())

    def overtaken(writer, documents, refresh):
        documents = list(documents)
        erasures.append(threads.submit(erase, product.home, LEAVING))
        wait_until(lambda: not mirror.holds(LEAVING))
        assert not wait(erasures, timeout=1).done
        return write(writer, documents, refresh)

    write, erasures = IndexWriter.write, []
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as threads:
        patch.setattr(IndexWriter, "write", overtaken)
        drain_build(product.home, mirror, product.builds.serving())
    assert erasures[0].result() > 0
    assert indexed_workspaces(product) == {"acme"}
    assert LEAVING not in mirror.followed_by(cursor_name(product.builds.serving().id))

    pq.write_table(
        pa.Table.from_pylist([*rows, block("new", "p", "x")._asdict()]), tmp_path / "records.parquet"
    )
    assert product.build("lexical").documents == 3
    assert (files_holding(product, SECRET), indexed_workspaces(product)) == (set(), {"acme"})


def test_a_build_whose_cluster_is_gone_holds_up_an_erasure_until_it_is_forgotten(new_product):
    product = new_product()
    product.ingest(*workspace("acme", "otters"), *workspace(LEAVING, SECRET))
    old, new = (product.build("lexical").build for _ in range(2))
    with closed_port() as url:
        product.builds.update(old, cluster=url)
        with pytest.raises(SearchError, match=f"does not answer.*forget {old}"):
            erase(product.home, LEAVING)
        for build_id, refusal in ((new, "is serving"), ("0009", "no build '0009'")):
            with pytest.raises(SearchError, match=refusal):
                forget_build(product.home, build_id)
        product.builds.update(old, switching=True)
        forget_build(product.home, old)
    erase(product.home, LEAVING)
    assert [build.id for build in product.builds.all()] == [new]
    assert product.find("otters") == {"p"}


def test_a_build_is_not_forgotten_while_its_cluster_answers_with_a_refusal(new_product):
    product = new_product()
    product.ingest(*workspace("acme", "otters"))
    old, _ = (product.build("lexical").build for _ in range(2))
    product.builds.update(old, cluster=product.builds.get(old).cluster.replace("http:", "https:"))
    with pytest.raises(SearchError, match="still there"):
        forget_build(product.home, old)
    assert product.builds.get(old).state == "abandoned"


def test_a_mistyped_workspace_erases_nothing(new_product):
    product = new_product()
    product.ingest(*workspace("acme", "otters"))
    with pytest.raises(SearchError, match="no workspace 'acne'"):
        erase(product.home, "acne")


def test_a_build_follows_the_erasure_of_the_only_workspace(new_product):
    product = new_product()
    product.ingest(*workspace(LEAVING, SECRET))
    product.build("lexical")
    # The line that names the workspace is the only one that it has in this input.
    faulty = product.home.root / "input-faulty.jsonl"
    faulty.write_bytes(space().to_json() + f'\n{{"space_id": "{LEAVING}", "value": "{SECRET}"}}'.encode())
    ingest(product.home, [faulty])
    assert "quarantine" in files_holding(product, SECRET)
    erase(product.home, LEAVING)
    assert files_holding(product, SECRET) == set()
    product.ingest(*workspace("acme", "otters"))
    assert product.build("lexical").documents == 2
