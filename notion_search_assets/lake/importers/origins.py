"""Which workspace earlier inputs went to, for those that name none."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from itertools import batched, chain, count

import sqlalchemy as sa

from notion_search_assets.model.errors import SearchError
from notion_search_assets.storage.home import Home
from notion_search_assets.storage.statements import insert_new

_tables = sa.MetaData()
# A clue is a page id from Notion, or the path of a Markdown folder.
_clues = sa.Table(
    "import_clues",
    _tables,
    sa.Column("clue", sa.Text, primary_key=True),
    sa.Column("space_id", sa.Text, primary_key=True, index=True),
)
_NAME_LENGTH = 32


class Origins:
    def __init__(self, home: Home, exists: Callable[[str], bool]) -> None:
        self._database = home.database()
        self._database.declare("origins", _tables)
        self._exists = exists
        self._new: defaultdict[str, set[str]] = defaultdict(set)

    def recognise(self, origin: str, clues: Collection[str]) -> str | None:
        """The workspace that shares the most clues."""
        shared = Counter({workspace: len(new.intersection(clues)) for workspace, new in self._new.items()})
        with self._database.read() as connection:
            for batch in batched(clues, 500):
                shared.update(
                    connection.scalars(sa.select(_clues.c.space_id).where(_clues.c.clue.in_(batch)))
                )
        # An ingest that was killed may have left clues to a workspace that never came to be.
        found = [(id, n) for id, n in shared.most_common() if n and (id in self._new or self._exists(id))]
        if len(found) > 1 and found[0][1] == found[1][1]:
            raise SearchError(
                f"{origin} is in both {found[0][0]} and {found[1][0]}. Choose with --workspace."
            )
        return found[0][0] if found else None

    def invent(self, name: str) -> str:
        plain = unicodedata.normalize("NFKD", re.sub(r"[0-9a-f]{32}", "", name)).encode("ascii", "ignore")
        slug = (
            "-".join(re.findall(r"[a-z0-9]+", plain.decode().lower()))[:_NAME_LENGTH].rstrip("-") or "notes"
        )
        names = chain([slug], (f"{slug}-{number}" for number in count(2)))
        workspace = next(id for id in names if id not in self._new and not self._exists(id))
        self.forget(workspace)
        return workspace

    def forget(self, workspace: str) -> None:
        with self._database.write() as connection:
            connection.execute(_clues.delete().filter_by(space_id=workspace))

    def note(self, workspace: str, clues: Collection[str]) -> None:
        self._new[workspace].update(clues)

    def save(self) -> None:
        rows = ({"clue": clue, "space_id": id} for id, clues in self._new.items() for clue in clues)
        with self._database.write() as connection:
            for batch in batched(rows, 5_000):
                insert_new(connection, _clues, batch)
