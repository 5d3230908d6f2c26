import pytest

from notion_search_assets.lexical import audit as audit_module
from notion_search_assets.lexical import faults
from notion_search_assets.lexical.audit import audit
from notion_search_assets.lexical.definition import Part
from notion_search_assets.lexical.writer import IndexWriter
from notion_search_assets.model.envelope import TOMBSTONE
from notion_search_assets.model.errors import SearchError
from notion_search_assets_tests.lexical.pipeline import corpus, document, sources


def found(drift):
    return {(fault.kind, fault.id, fault.family, fault.version) for fault in drift.faults}


def test_each_kind_of_drift_is_found_with_what_a_repair_needs(pipeline):
    documents = corpus()
    build = pipeline.served(documents)
    engine, index = pipeline.engine, build.snap_index(Part("alive", 0))
    engine.delete(index=index, id="d0", routing="acme")
    pipeline.write(
        build,
        document("d1", "atlas", 4, text="tampered"),
        document("d2", "orchard", 5, **TOMBSTONE),
        document("d3", "zoë", 6, n=3, text="word3 ünï"),
        document("d8", "atlas", 7, **documents[8].source),
        document("stranger", version=8, deleted=True),
        document("long gone", version=9, **TOMBSTONE),
    )
    drift = pipeline.audit(build, documents)
    assert found(drift) == {
        ("missing", "d0", "alive", None),
        ("stale", "d1", "alive", 4),
        ("missing", "d2", "alive", 5),
        ("extra", "d8", "alive", 7),
        ("extra", "stranger", "deleted", 8),
    }
    assert drift[:4] == (80, 2, 1, 2)

    writer = IndexWriter(pipeline.home, build)
    assert writer.remove(drift.faults) == 2
    mended = (f for f in drift.faults if f.kind != "extra")
    writer.write((document(f.id, f.routing, 100, **f.source) for f in mended), refresh=True)
    assert found(pipeline.audit(build, documents)) == set()
    assert pipeline.read() == sources(documents)


def test_the_order_of_keys_is_no_drift_but_another_routing_is(pipeline):
    build = pipeline.served([])
    index = build.snap_index(build.definition.part_of("acme", False))

    def shard(routing):
        return pipeline.engine.search_shards(index=index, routing=routing)["shards"][0][0]["shard"]

    neighbour = next(name for name in map(str, range(99)) if shard(name) == shard("acme"))
    for id, routing in (("reordered", "acme"), ("misrouted", neighbour)):
        pipeline.engine.index(index=index, id=id, routing=routing, document={"n": 1, "text": "same"})
    expected = [document(id, text="same", n=1) for id in ("reordered", "misrouted")]
    assert found(pipeline.audit(build, expected)) == {("stale", "misrouted", "alive", 1)}


def test_an_extra_document_is_removed_only_at_the_version_seen(pipeline):
    build = pipeline.served([])
    pipeline.write(build, document("a", version=2))
    drift = pipeline.audit(build, [])
    pipeline.write(build, document("a", version=3, text="wanted by now"))
    IndexWriter(pipeline.home, build).remove(drift.faults)
    assert pipeline.read() == {"a": {"text": "wanted by now"}}


def test_a_build_that_is_unfinished_or_has_lost_an_index_is_not_audited(pipeline):
    with pytest.raises(SearchError, match="has not caught up"):
        pipeline.audit(pipeline.created(), [])
    build = pipeline.caught_up([])
    pipeline.engine.indices.delete(index=build.snap_indices()[-1])
    with pytest.raises(SearchError, match="is gone"):
        pipeline.audit(build, [])


def test_only_a_write_between_the_read_and_the_current_revision_excuses_a_difference(pipeline):
    build = pipeline.served([])
    expected = [document(name) for name in ("edited", "removed", "trashed", "old", "future", "lost")]
    pipeline.write(
        build,
        document("edited", version=11, text="new"),
        document("removed", version=20, **TOMBSTONE),
        document("trashed", version=15, deleted=True),
        document("created", version=15),
        document("old", version=10, text="wrong"),
        document("future", version=21, text="wrong"),
        document("of the snapshot", "atlas", 1),
        document("not live", "orchard", 15),
    )
    drift = pipeline.audit(build, expected, read_at={"acme": 10}, current={"acme": 20, "atlas": 20})
    assert {fault.id for fault in drift.faults} == {"old", "future", "lost", "of the snapshot", "not live"}


def test_on_spark_and_with_everything_adrift_the_faults_spill_to_a_file(pipeline, monkeypatch):
    build = pipeline.served([])
    pipeline.write(build, *corpus(1_200))
    expected = [each._replace(source={"text": "other"}) for each in corpus(1_500)[100:]]
    monkeypatch.setattr(audit_module, "_SPARK_BYTES", 0)
    monkeypatch.setattr(faults, "_MEMORY_BYTES", 1_000)
    drift = audit(pipeline.home, pipeline.spark, build, pipeline.slices(expected, mixed=True), {}, dict)
    assert drift[:4] == (1_400, 300, 1_100, 100)
    assert len(found(drift)) == len(drift.faults) == 1_500
    assert list((pipeline.home.artifacts / "shard_partitions").rglob("*.jsonl")) == []
