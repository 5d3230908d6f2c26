"""What any vector store must do, and what only LanceDB or turbopuffer needs."""

import numpy as np
import pytest

from notion_search_assets.model.errors import SearchError
from notion_search_assets.model.records import MAX_ID_BYTES
from notion_search_assets.settings import Aws, Settings, TurbopufferSettings
from notion_search_assets.storage.home import Home
from notion_search_assets.vector.backends import open_store
from notion_search_assets.vector.chunks import Chunk, Metadata, hash_text
from notion_search_assets.vector.filters import Filters
from notion_search_assets.vector.generations import Generation, Namespace
from notion_search_assets.vector.lance import INDEXED_ROWS, LanceStore
from notion_search_assets.vector.store import ABSENT, Row, Unreadable
from notion_search_assets.vector.turbopuffer import TurbopufferStore
from notion_search_assets_tests.records import block, page, user
from notion_search_assets_tests.systems.s3 import faulty_proxy

NAMESPACE = Namespace("acme", Generation(model="m", identity="i", chunk_tokens=256))
UP = np.array([1, 0], np.float32)
HOSTILE = [
    "a",
    "A",
    "it's",
    "x') OR ('1'='1",
    "back\\",
    "\\'",
    '"`',
    "a,b",
    "../..",
    "*",
    "%_",
    " ",
    "😀",
    "é" * (MAX_ID_BYTES // 2 - 1),
]


@pytest.fixture
def store(rig):
    return rig.backends.store


def row(id, readers=("all",), vector=UP, ancestors=(), authors=(), edited_at=None):
    metadata = Metadata(readers, ancestors, "", "", (id,), authors, edited_at)
    return Row(Chunk(id, id, id, hash_text(id), metadata), vector)


def write(store, inserts=(), patches=(), deletes=()):
    changes = {patch.chunk.id: patch.chunk.metadata for patch in patches}
    store.write(NAMESPACE, inserts=inserts, patches=changes, deletes=deletes)


def found(store, principal="all", vector=UP, limit=100, **filters):
    matches = store.query(NAMESPACE, vector, principals=[principal], limit=limit, filters=Filters(**filters))
    return {match.page_id for match in matches}


def test_an_open_reader_sees_each_write_of_another_and_a_table_made_anew(rig, store):
    reader = open_store(rig.home)
    assert (found(reader), reader.stamp(NAMESPACE)) == (set(), ABSENT)
    write(store, [row("a"), row("b"), row("c")])
    assert found(reader) == {"a", "b", "c"}

    write(store, patches=[row("a", readers=())], deletes=["b"])
    assert found(reader) == {"c"}
    for id in "de":
        store.drop(NAMESPACE)
        write(store, [row(id)])
        assert found(reader) == {id}


def test_a_writer_goes_on_in_a_table_that_another_has_made_anew(rig, store):
    other = open_store(rig.home)
    write(store, [row("a")])
    write(store, [row("b")])
    other.drop(NAMESPACE)
    write(other, [row("c")])
    write(other, [row("d")])

    write(store, [row("e")], deletes=["c"])
    assert found(open_store(rig.home)) == {"d", "e"}
    assert store.stamp(NAMESPACE) == other.stamp(NAMESPACE)


def test_a_patch_that_finds_no_row_is_an_error(store):
    for _ in ("no table", "no row"):
        with pytest.raises(SearchError, match="lacks rows"):
            write(store, patches=[row("absent")])
        write(store, [row("a")])


def test_filters_narrow_by_ancestor_author_and_edit_time(store):
    write(
        store, [row("top"), row("a", ancestors=("top",), edited_at=5), row("b", authors=("bo",), edited_at=9)]
    )

    assert found(store, ancestor="top") == {"top", "a"}
    assert found(store, author="bo") == found(store, edited_after=9) == found(store, page_id="b") == {"b"}
    assert found(store, edited_before=9) == {"a"}
    assert store.query(NAMESPACE, UP, principals=[], limit=9) == []
    assert found(store, author="\0") == set()


def test_hostile_ids_stay_text(rig):
    for workspace in HOSTILE[:2] + HOSTILE[8:10]:
        rig.build([page("p", workspace, workspace=workspace, permissions=[user("ada")])], workspace)
        assert [match.text for match in rig.search("", workspace=workspace)] == [workspace]
    rig.build([page(id, "Title", permissions=[user(id)], created_by_id=id) for id in HOSTILE])

    for id in HOSTILE:
        assert [match.page_id for match in rig.search("", [f"user:{id}"])] == [id]
        everyone = [f"user:{name}" for name in HOSTILE]
        assert len(rig.search("", everyone, filters=Filters(ancestor=id, author=id, page_id=id))) == 1
    rig.sync([block(f"{id}.", id, "text") for id in HOSTILE])
    assert len(rig.rows()) == len(HOSTILE) and rig.audit() == (0, 0, 0)
    assert {path.parent for path in rig.home.root.parent.rglob("*.lance") if path.is_dir()} <= {
        rig.home.vectors
    }


def test_a_lone_surrogate_matches_nothing_in_lancedb(tmp_path):
    store = LanceStore(tmp_path, Aws())
    write(store, [row("a")])
    assert found(store, "\ud800") == set()


def test_all_rows_are_read_however_many_requests_that_takes(store):
    write(store, [row(f"{n:04d}") for n in range(2_100)])
    assert len({each.chunk.id for each in store.rows(NAMESPACE)}) == 2_100
    assert [each.chunk for each in store.rows(NAMESPACE, ["0007"])] == [row("0007").chunk]
    assert list(store.rows(NAMESPACE, [])) == []


@pytest.mark.slow
def test_turbopuffer_is_patched_without_vectors_and_waited_for_under_backlog(turbopuffer, hosted_vectors):
    store = TurbopufferStore(TurbopufferSettings(**hosted_vectors["turbopuffer"]))
    write(store, [row("a")])
    turbopuffer.backlog = 2
    write(store, patches=[row("a", readers=("other",))])

    assert list(turbopuffer.writes[-1]) == ["patch_rows"]
    assert (found(store), found(store, "other")) == (set(), {"a"})


def test_an_indexed_table_keeps_its_recall_for_narrow_readers_and_obeys_patches(tmp_path):
    store = LanceStore(tmp_path, Aws())
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(INDEXED_ROWS + 1_000, 64)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    write(store, [row(str(n), ("all", f"narrow{n % 200}"), vector) for n, vector in enumerate(vectors)])
    store.compact(NAMESPACE, erase=False)
    assert len(list(tmp_path.glob("*/_indices/*"))) >= 4

    for principal, step in (("all", 1), ("narrow0", 200)):
        hits = 0
        for query in vectors[1:21]:
            exact = {str(n * step) for n in np.argsort(vectors[::step] @ query)[-10:]}
            hits += len(exact & found(store, principal, query, limit=10))
        assert hits >= 0.95 * 200

    revoked = [str(n) for n in range(0, len(vectors), 200)]
    write(store, patches=[row(id, ("other",)) for id in revoked[1:]], deletes=revoked[:1])
    for erase in (False, True, True):
        assert found(store, "narrow0", vectors[0]) == set()
        assert found(store, "other", vectors[0]) == set(revoked[1:])
        store.compact(NAMESPACE, erase=erase)


def test_an_indexed_table_does_not_gain_a_fragment_with_every_compaction(tmp_path):
    import lancedb

    store = LanceStore(tmp_path, Aws())
    vectors = np.random.default_rng(0).normal(size=(INDEXED_ROWS + 22, 8)).astype(np.float32)
    rows = [row(str(n), vector=vector) for n, vector in enumerate(vectors)]
    for batch in (rows[:INDEXED_ROWS], *([one] for one in rows[INDEXED_ROWS:])):
        write(store, batch)
        store.compact(NAMESPACE, erase=False)

    table = lancedb.connect(tmp_path).open_table(NAMESPACE.name)
    assert table.stats()["fragment_stats"]["num_fragments"] < 10


@pytest.mark.slow
def test_a_refusal_of_s3_is_not_taken_for_a_damaged_table(tmp_path, shared_storage):
    with faulty_proxy(shared_storage["s3"]) as proxy:
        store = open_store(Home(Settings(home=tmp_path, **shared_storage | {"s3": proxy.settings})))
        write(store, [row("a")])
        for refused in ("/data/", "/"):
            proxy.fault = lambda _, path, refused=refused: 403 if refused in path else None
            with pytest.raises(SearchError, match="S3 failed") as failure:
                list(store.rows(NAMESPACE))
            assert not isinstance(failure.value, Unreadable)
