"""SQL that SQLite and PostgreSQL both take.

Making a statement costs several times as much as running it, so those of a live edit are made once.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

STREAMED: dict[str, Any] = {"yield_per": 2_000}
"""Execution options for a result that may not fit in memory."""

_TEXTS = sa.JSON().with_variant(sa.ARRAY(sa.Text), "postgresql")


class _Among(FunctionElement[bool]):
    inherit_cache = True


def among(column: sa.Column[str], parameter: str) -> sa.ColumnElement[bool]:
    """`IN` for a list of texts that goes as one parameter, so that one statement serves every length."""
    return _Among(column, sa.bindparam(parameter, type_=_TEXTS))


@compiles(_Among)
def _spell_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, texts = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "postgresql":
        return f"{column} = ANY({texts})"
    return f"{column} IN (SELECT value FROM json_each({texts}))"


def insert(dialect: str, table: sa.Table) -> sqlite.Insert:
    """An INSERT that takes an ON CONFLICT clause, which both dialects spell alike."""
    statement: sqlite.Insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    return statement


def insert_new(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Inserts those of the rows whose primary key does not exist."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, ()), rows)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Inserts rows, or overwrites the given columns of those whose primary key exists."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, tuple(rows[0])), rows)


@cache
def _upsert(dialect: str, table: sa.Table, columns: tuple[str, ...]) -> sqlite.Insert:
    statement = insert(dialect, table)
    changes = {name: statement.excluded[name] for name in columns if not table.c[name].primary_key}
    if not changes:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changes)
