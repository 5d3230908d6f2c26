"""The application's side: a stream of changes, and a reader who keeps asking for revoked pages."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from notion_search_assets import SearchClient, SearchError
from notion_search_assets.stream.producer import publish_records
from notion_search_assets_tests import oracle
from notion_search_assets_tests.histories import USERS, WORKSPACES, History
from notion_search_assets_tests.records import page, space, user

MODES = ("lexical", "vector", "hybrid")
_BATCH = 50


class LongHistory(History):
    """Left to chance, nearly every block would end up in the trash or on a cycle."""

    def parent(self, workspace):
        if self.rng.random() < 0.3:
            return {"parent_table": "space", "parent_id": workspace}
        return super().parent(workspace)

    def trash(self, workspace, id):
        return self.update(workspace, id, alive=self.rng.random() < 0.8)


class Traffic:
    def __init__(self, home, seed):
        self.home, self.rng = home, random.Random(seed)
        self.history = LongHistory(self.rng, [f"b{number}" for number in range(150)])
        self.opening = [space(), *self.history.opening()]
        self.records, self.late = list(self.opening), []
        self.published = self.rounds = self.answers = 0
        self.revoked, self.leaks = frozenset(), []

    @contextmanager
    def flowing(self, changes, seconds):
        """Publishes over `seconds`. It also shares one new page with eve, and takes back the last."""
        self.rounds += 1
        shared = page(f"secret-{self.rounds}", "Classified memo", permissions=[user("eve")])
        taken = page(f"secret-{self.rounds - 1}", "Classified memo", seq=2, permissions=[user("ada")])
        records = [shared, taken, *(record for _ in range(changes) for record in self.history.step())]
        self.records += records
        # Some come twice, and some only in the next round.
        held_back = [record for record in records[2:] if self.rng.random() < 0.1]
        due = [record for record in records if record not in held_back[::2]] + self.late
        self.late, done = held_back, threading.Event()
        with ThreadPoolExecutor(1) as thread:
            publishing = thread.submit(self._publish, due, done, seconds * _BATCH / len(due))
            try:
                yield
            finally:
                done.set()
            publishing.result()
        self.published += len(records)

    def _publish(self, records, done, pause):
        """As an application would, it sends again whatever was not acknowledged."""
        deadline = time.monotonic() + 900
        while records:
            size = len(records) if done.is_set() else _BATCH
            try:
                publish_records(self.home, records[:size])
                records = records[size:]
            except SearchError, OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
            done.wait(pause)

    def confirm(self, client):
        """Call once the round is synced. From here on, eve must never see the page that she lost."""
        self.revoked |= {f"secret-{self.rounds - 1}"}
        for mode in MODES:
            assert self._ask(client, mode) == {f"secret-{self.rounds}"}, mode
        assert not self.leaks, self.leaks

    @contextmanager
    def probing(self):
        def probe():
            while not stop.wait(0.3):
                revoked, mode = self.revoked, MODES[self.answers % len(MODES)]
                try:
                    self.leaks += [(mode, id) for id in self._ask(client, mode) & revoked]
                    self.answers += 1
                except SearchError, OSError:
                    continue  # No answer is no leak.

        stop = threading.Event()
        with SearchClient(self.home.settings) as client, ThreadPoolExecutor(1) as thread:
            probes = thread.submit(probe)
            try:
                yield client
            finally:
                stop.set()
            probes.result()

    def _ask(self, client, mode):
        hits = client.search("classified memo", workspace="acme", user="eve", mode=mode, limit=100)
        return {hit.page_id for hit in hits}

    def compare_with_oracle(self, client):
        """`verify` trusts the lake and the mirror. This shows that no change was lost on the way there."""
        state, found = oracle.final_state(self.records), 0
        for workspace in WORKSPACES:
            rows = [row for key, row in state.items() if row and key[:2] == (workspace, "block")]
            for name in USERS:
                expected = oracle.findable(state, workspace, name)
                for word in (row["properties"]["title"][0][0] for row in rows):
                    hits = client.search(f'"{word}"', workspace=workspace, user=name, mode="lexical")
                    assert [hit.page_id for hit in hits] == ([expected[word]] if word in expected else [])
                hits = client.search("any", workspace=workspace, user=name, mode="vector", limit=200)
                assert {hit.page_id for hit in hits} == set(expected.values())
                found += len(expected)
        return found
