"""What files must do, in a folder and in S3."""

import os
import pickle

import pytest

from notion_search_assets import SearchError
from notion_search_assets.settings import Aws
from notion_search_assets.storage import files
from notion_search_assets.storage.slices import SliceWriter, blank_all_but
from notion_search_assets_tests.systems.s3 import BUCKET, client, faulty_proxy


@pytest.fixture
def root(any_home):
    return any_home.shared / "files"


def test_a_file_is_replaced_whole_and_read_in_parts(root):
    path = root / "a b" / "é=1%20.json"
    assert (files.stat_of(path), files.read_range(path, 0, 3), files.listing(root)) == (None, b"", {})
    files.write_atomically(path, b"first")
    before = files.stat_of(path)
    files.write_atomically(path, b"other")

    assert files.stat_of(path) != before and files.stat_of(path.parent) is None
    assert [files.read_range(path, *span) for span in ((1, 2), (3, 9), (2,), (5,))] == [
        b"th",
        b"er",
        b"her",
        b"",
    ]
    assert files.read_file(pickle.loads(pickle.dumps(path))) == bytes(files.mapped(path)) == b"other"
    assert {name: stat.size for name, stat in files.listing(root).items()} == {"a b/é=1%20.json": 5}
    with pytest.raises(FileNotFoundError):
        files.read_file(root / "absent")


@pytest.mark.parametrize("size", [10, 40 * 2**20])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(root, size):
    files.write_atomically(root / "file", b"old")
    with pytest.raises(ZeroDivisionError), files.NewFile(root / "file") as file:
        file.write(bytes(size))
        assert files.read_file(root / "file") == b"old"
        raise ZeroDivisionError
    del file
    assert (list(files.listing(root)), files.read_file(root / "file")) == (["file"], b"old")


def test_copies_outlive_their_source_and_a_removal_spares_a_longer_name(root, tmp_path):
    content = os.urandom(40 * 2**20)
    (tmp_path / "local").write_bytes(content)
    files.copy_files({root / "one" / "a": tmp_path / "local"})
    files.copy_files({root / "one-more" / "deep" / "b": root / "one" / "a"})
    files.remove_tree(root / "one")
    files.remove_files([root / "absent"])

    assert list(files.listing(root)) == ["one-more/deep/b"]
    assert files.read_file(root / "one-more/deep/b") == content


def test_blanking_keeps_the_slices_in_use_where_they_were(root):
    with SliceWriter(root, "slices") as writer:
        parts = [
            part for word in (b"gone", b"kept", b"gone", b"also", b"gone") for part in writer.write([word])
        ]
    blank_all_but(root, parts[1::2])

    assert [part.lines(root) for part in parts[1::2]] == [[b"kept"], [b"also"]]
    assert b"gone" not in files.read_file(root / parts[0].path)


@pytest.mark.slow
def test_failures_of_s3_name_their_cause_and_no_key(s3):
    wrong_key = files.locate(f"s3://{BUCKET}/x", Aws(**s3 | {"secret_access_key": "wrong-hunter2"}))
    with pytest.raises(SearchError, match=r"S3 failed at s3://search/x .*signature") as failure:
        files.read_file(wrong_key)
    assert "hunter2" not in str(failure.value)
    with pytest.raises(SearchError, match="bucket does not exist"):
        files.read_file(files.locate("s3://absent/x", Aws(**s3)))

    with faulty_proxy(s3) as proxy:
        proxy.fault = lambda method, path: 403 if "partNumber=2" in path else None
        path = files.locate(f"s3://{BUCKET}/refused/part", Aws(**proxy.settings))
        with pytest.raises(SearchError, match="AccessDenied"), files.NewFile(path) as file:
            for _ in range(3):
                file.write(bytes(17 * 2**20))
    assert files.listing(files.locate(f"s3://{BUCKET}/refused", Aws(**s3))) == {}
    assert not client(s3).list_multipart_uploads(Bucket=BUCKET, Prefix="refused").get("Uploads")


@pytest.mark.parametrize("look", [files.stat_of, files.is_folder])
def test_a_path_that_cannot_be_examined_is_not_taken_for_an_absent_one(tmp_path, look):
    assert not look(tmp_path / "loop")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises((OSError, SearchError), match="symbolic links"):
        look(tmp_path / "loop")
