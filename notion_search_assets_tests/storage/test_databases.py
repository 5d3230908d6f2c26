"""What databases and locks must do, on SQLite with files and on PostgreSQL."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from notion_search_assets import SearchError, Settings
from notion_search_assets.model.records import MAX_ID_BYTES
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.members import Members
from notion_search_assets.storage.statements import among, insert_new, upsert
from notion_search_assets_tests.records import space

TABLES = sa.MetaData()
COUNTERS = sa.Table(
    "counters", TABLES, sa.Column("id", sa.Text, primary_key=True), sa.Column("n", sa.Integer)
)
HOLDER = """
import json, sys
from notion_search_assets.settings import Settings
from notion_search_assets.storage.home import Home
with Home(Settings(home=sys.argv[1], **json.loads(sys.argv[2]))).lock("build"):
    print(flush=True)
    input()
"""


def add_one(home):
    home.database().declare("counters", TABLES)
    with home.database().write() as connection:
        upsert(
            connection, COUNTERS, [{"id": "c", "n": 1 + (connection.scalar(sa.select(COUNTERS.c.n)) or 0)}]
        )


def test_writers_take_turns_from_the_first_use_and_a_reader_keeps_its_view(any_home):
    def count_in_a_home_of_its_own(_):
        with closing(Home(any_home.settings)) as home:
            for _ in range(10):
                add_one(home)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(count_in_a_home_of_its_own, range(6)))
    with any_home.database().read() as connection:
        assert connection.scalar(sa.select(COUNTERS.c.n)) == 60
        add_one(any_home)
        assert connection.scalar(sa.select(COUNTERS.c.n)) == 60


def test_a_list_of_texts_is_one_parameter_in_which_each_stays_text(any_home):
    ids = ["a", "A", "1", "1.0", "NULL", "it's", '"', "\\", "a,b", "{a}", "[1]", " ", "😀", "é\n"]
    query = sa.select(COUNTERS.c.id).where(among(COUNTERS.c.id, "ids"))
    any_home.database().declare("counters", TABLES)
    with any_home.database().write(flushed=False) as connection:
        insert_new(connection, COUNTERS, [{"id": id} for id in ids * 2])
    with any_home.database().read() as connection:
        for wanted in ([], *([id] for id in ids), [*ids, *map("absent{}".format, range(70_000))]):
            assert set(connection.scalars(query, {"ids": wanted})) == set(wanted) & set(ids)


def test_tables_from_a_newer_release_are_refused(any_home):
    any_home.database().declare("pages", sa.MetaData(), format=2)
    with closing(Home(any_home.settings)) as other, pytest.raises(SearchError, match="has format 2"):
        other.database().declare("pages", sa.MetaData())


def test_a_table_of_another_application_is_never_taken_over(any_home):
    with any_home.database().write() as connection:
        connection.exec_driver_sql("CREATE TABLE workspaces (id TEXT PRIMARY KEY)")
    with pytest.raises(SearchError, match="table workspaces that is not the product's"):
        Members(any_home)


@pytest.mark.parametrize("password", ["hunter@2", "hun@ter/2", "hunter2@x?y"])
def test_a_password_that_is_not_escaped_is_refused_and_not_shown(tmp_path, password):
    home = Home(Settings(home=tmp_path, storage={"database_url": f"postgresql://u:{password}@127.0.0.1:1/x"}))
    with pytest.raises(SearchError, match=r"^storage.database_url must be like"):
        home.database()


def test_the_longest_ids_fit_every_key(any_home):
    workspace, name, group = (random.Random(seed).randbytes(MAX_ID_BYTES // 2).hex() for seed in range(3))
    Members(any_home).merge([space(workspace, [name], {group: [name]})], [workspace])
    assert f"group:{group}" in Members(any_home).principals(workspace, name)


def test_a_lock_is_held_until_its_holder_dies(any_home, storage):
    command = [sys.executable, "-c", HOLDER, any_home.root, json.dumps(storage)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        assert (any_home.is_locked("build"), any_home.is_locked("lake")) == (True, False)
        holder.kill()
    with pytest.raises(ZeroDivisionError), any_home.lock("build"):
        assert any_home.is_locked("build")
        raise ZeroDivisionError
    with any_home.lock("build"):
        pass
    assert not any_home.is_locked("build")


@pytest.mark.slow
def test_a_lock_whose_connection_broke_fails_its_command(tmp_path, shared_storage):
    holders = "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
    with closing(Home(Settings(home=tmp_path, **shared_storage))) as home:
        with (
            pytest.raises(SearchError, match="broke while it held the lock 'build'"),
            home.lock("build"),
            home.database().read() as connection,
        ):
            connection.execute(sa.text(holders))
        add_one(home)
