import gc
import tracemalloc

import pytest

from notion_search_assets.lake.manifest import LakeManifest
from notion_search_assets.mirror import store
from notion_search_assets.mirror.store import Mirror
from notion_search_assets.model import fan_out
from notion_search_assets.model.fan_out import Affected, writes_for
from notion_search_assets.storage.statements import STREAMED
from notion_search_assets_tests.records import block, page, user


@pytest.fixture
def mirror(home):
    mirror = Mirror(home)
    add_to_lake(mirror, page("top"), page("child", parent="top"), block("b", "child", "one"), page("other"))
    mirror.absorb("acme", mirror.lake.manifest())
    return mirror


@pytest.fixture
def home(any_home):
    return any_home


def add_to_lake(mirror, *records):
    with mirror.lake.transaction() as lake:
        lake.add(records)


def logged_by(mirror, *records):
    before = mirror.revisions()["acme"]
    mirror.merge("acme", records, mirror.lake.manifest())
    with mirror.view("acme") as view:
        return set(view.changes_since(before))


def test_an_edit_logs_its_block_and_a_grant_logs_the_subtrees_pages(mirror):
    assert logged_by(mirror, block("b", "child", "two", seq=2)) == {Affected("b")}
    assert logged_by(mirror, page("top", seq=2, permissions=[user("ada")])) == {
        Affected("top", whole_page=True),
        Affected("child", whole_page=True),
    }


def test_a_duplicate_logs_nothing_and_an_older_copy_is_reported(mirror):
    revisions, older = mirror.revisions(), block("b", "child", "older", seq=0)
    assert mirror.merge("acme", [page("top"), older], mirror.lake.manifest()) == [older]
    assert mirror.revisions() == revisions


def test_a_newer_lake_is_merged_and_logged_with_the_next_change(mirror):
    add_to_lake(mirror, page("other", "Renamed", seq=2))
    assert logged_by(mirror, block("b", "child", "two", seq=2)) == {Affected("other"), Affected("b")}


def test_revisions_rise_though_the_clock_goes_back(mirror, monkeypatch):
    before = mirror.revisions()["acme"]
    monkeypatch.setattr(store.time, "time_ns", lambda: 0)
    logged_by(mirror, block("b", "child", "two", seq=2))
    assert mirror.revisions()["acme"] == before + 1


def test_each_target_has_a_cursor_that_never_goes_back(mirror):
    revision = mirror.revisions()["acme"]
    mirror.advance("one", "acme", revision)
    mirror.advance("one", "acme", revision - 1)
    assert (mirror.behind("one"), mirror.behind("two")) == ([], ["acme"])


def test_a_view_does_not_see_later_changes(mirror):
    with mirror.view("acme") as view:
        logged_by(mirror, block("b", "child", "two", seq=2))
        assert view.get([("block", "b")])["block", "b"].seq == 1


def test_differences_find_older_copies_and_holes(mirror):
    lake = mirror.lake.manifest()
    logged_by(mirror, block("b", "child", "two", seq=2), page("new"))
    with mirror.view("acme") as view:
        differences = view.differences(mirror.lake.records(lake, "acme"))
    assert differences == {("block", "b"): block("b", "child", "one"), ("block", "new"): None}


def test_a_workspace_that_the_lake_lacks_starts_from_nothing(mirror):
    mirror.merge("beta", [page("p", workspace="beta")], mirror.lake.manifest())
    with mirror.view("beta") as view:
        assert view.base_fingerprint == LakeManifest().fingerprint("beta")
        assert [entry.block_id for entry in view.changes_since(0)] == ["p"]


def test_references_that_no_record_could_answer_hold_nothing_up(home):
    mirror, mention = Mirror(home), {"title": [["‣", [["u", "x\0"]]]]}
    odd = [block("a", "x\0"), block("b", "x" * 5_000, parent_table="\0"), page("c", properties=mention)]
    mirror.merge("acme", odd, mirror.lake.manifest())
    with mirror.view("acme") as view:
        assert {each.id: each.readers for each in view.all_pages()} == {"a": (), "b": (), "c": ()}


def test_the_fan_out_of_a_large_subtree_takes_no_more_memory_than_a_small_one(home, monkeypatch):
    monkeypatch.setattr(fan_out, "_BATCH", 20)
    monkeypatch.setattr(store, "_BATCH", 200)
    monkeypatch.setitem(STREAMED, "yield_per", 100)
    mirror = Mirror(home)

    def peak(pages):
        name = f"w{pages}"
        tree = [page("top", workspace=name)]
        for number in range(pages):
            tree.append(page(f"p{number}", parent=f"p{number // 10}" if number else "top", workspace=name))
            tree.append(block(f"b{number}", f"p{number}", "text " * 40, workspace=name))
        add_to_lake(mirror, *tree)
        mirror.absorb(name, mirror.lake.manifest())
        grant = page("top", workspace=name, seq=2, permissions=[user("ada")])
        tracemalloc.start()
        try:
            mirror.merge(name, [grant], mirror.lake.manifest())
            with mirror.view(name) as view:
                for written, _ in enumerate(writes_for(view, view.changes_since(0), view.revision), 1):
                    if written % 1_000 == 0:
                        gc.collect()  # The interpreter keeps freed tuples for reuse, which would count.
            assert written == len(tree)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The interpreter's own tables may grow during either run, but not during both.
    assert min(peak(8_000), peak(8_001)) < 1.5 * peak(1_000)
