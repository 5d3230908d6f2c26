"""Results, as Dagster shows them."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from notion_search_assets.storage.files import Location
from notion_search_assets.validate.results import MAX_ROWS, CheckResult


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows[:MAX_ROWS]],
        schema=dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )


def check_result(result: CheckResult, report: Location | None = None) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = dict(result.numbers)
    if report:
        metadata["report"] = dg.MetadataValue.path(str(report))
    if result.rows:
        metadata["details"] = table(result.rows)
    return dg.AssetCheckResult(passed=result.passed, description=result.summary, metadata=metadata)
