"""A database's CSV file, and its rows' properties."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import orjson

from notion_search_assets.lake.importers.export_links import cell_text
from notion_search_assets.lake.importers.markdown import normalized
from notion_search_assets.model.records import MAX_VALUE_BYTES, BadRecord

Cells = dict[str, str]
"""A row's filled cells, by column name."""

_DELIMITERS = ",;\t|"
_SEPARATOR_HINT = re.compile(r'"?sep=."?\n')
_SAMPLE_ROWS = 20


class Table(NamedTuple):
    """The first column holds the title."""

    columns: list[str]
    rows: list[Cells]

    def title(self, row: Cells) -> str:
        return title_key(row.get(self.columns[0], ""))

    def titled_like(self, titles: Collection[str]) -> Table:
        """With the column that best matches the row pages' titles first. A view can put it anywhere."""
        matches = Counter(
            name for row in self.rows for name, cell in row.items() if title_key(cell) in titles
        )
        best = max(self.columns, key=matches.__getitem__)
        return Table([best, *(name for name in self.columns if name != best)], self.rows)


def title_key(title: str) -> str:
    return " ".join(title.split()) or "Untitled"


def read_table(text: str) -> Table:
    """Takes the file as Notion writes it, and as a spreadsheet saves it again."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_VALUE_BYTES))
    text = normalized(text)
    hint = _SEPARATOR_HINT.match(text)
    text = "\n" + text[hint.end() :] if hint else text
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    lines = list(_filled_lines(text, delimiter))
    if not lines:
        raise BadRecord("the file is empty")
    # A caption above the header fills one cell only.
    wide = (index for index, (_, cells) in enumerate(lines[:_SAMPLE_ROWS]) if sum(map(bool, cells)) > 1)
    start = next(wide, 0)
    header, rows = lines[start][1], []
    for number, cells in lines[start + 1 :]:
        if any(cells[len(header) :]):
            raise BadRecord(f"line {number} has {len(cells)} cells, and the header has {len(header)}")
        row: Cells = {}
        for name, cell in zip(header, cells, strict=False):
            if cell:
                row[name] = f"{row[name]}, {cell}" if name in row else cell
        rows.append(row)
    unnamed = [""] if any("" in row for row in rows) else []
    return Table([*dict.fromkeys(filter(None, header)), *unnamed], rows)


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first lines split into as many cells as the first, and how many those are."""
    rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter), _SAMPLE_ROWS)
    widths = [len(row) for row in rows if row]
    return (widths.count(widths[0]), widths[0]) if widths and widths[0] > 1 else (0, 0)


def _filled_lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BadRecord(f"line {reader.line_num} is not valid CSV: {error}") from None


def split_properties(body: str, columns: Collection[str]) -> tuple[Cells, str]:
    """A row's page starts with a paragraph of `Name: value` lines. Returns those, and the rest."""
    paragraph, _, rest = body.partition("\n\n")
    values: dict[str, list[str]] = {}
    current: list[str] | None = None
    for line in paragraph.split("\n"):
        if name := property_name(line, columns):
            current = values.setdefault(name, [])
            current.append(line.partition(name)[2].lstrip()[1:].strip())
        elif current is None:
            return {}, body
        else:
            current.append(line)
    return {name: "\n".join(lines).strip() for name, lines in values.items()}, rest


def property_name(line: str, columns: Collection[str]) -> str | None:
    names = (line[: colon.start()].strip() for colon in re.finditer(":", line[:200]))
    return next((name for name in names if name and name in columns), None)


class Repeats:
    """Finds the rows of linked views, which repeat those of a database with the same columns or more."""

    def __init__(self) -> None:
        self._tables: list[Table] = []
        self._seen: dict[tuple[str, ...], tuple[int, set[bytes]]] = {}

    def add(self, table: Table) -> None:
        self._tables.append(table)

    def new_rows(self, table: Table) -> list[Cells]:
        columns = tuple(sorted(table.columns))
        done, seen = self._seen.get(columns, (0, set()))
        for other in self._tables[done:]:
            if set(columns).issubset(other.columns):
                seen.update(_projection(row, columns) for row in other.rows)
        self._seen[columns] = (len(self._tables), seen)
        return [row for row in table.rows if _projection(row, columns) not in seen]


def _projection(row: Cells, columns: Iterable[str]) -> bytes:
    # The path in a relation depends on where the view is.
    return orjson.dumps([cell_text(row.get(name, "")) for name in columns])
