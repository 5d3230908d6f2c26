"""The aggregate validator's rules: counts against the lake's accounting, and against a reference. Pure."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from notion_search_assets.model.shrinkage import ORDINARY_LOSS
from notion_search_assets.model.wording import counted
from notion_search_assets.validate.catalog import Group
from notion_search_assets.validate.corpus import Accounting
from notion_search_assets.validate.results import CheckResult, Row, TypeCount

AGGREGATE = "aggregate"

Counts = Counter[Group]
Accounts = Mapping[str, Accounting]

_ALL = "(all)"
_NO_ACCOUNT = Accounting(workspace="")
_BUILDER_FAULT = (
    "The fault is in the code that makes the documents. Undo the last change to it, or report these rows."
)
_LOSS = (
    "Check that no input file is missing or cut short. If the loss is intended, run this one build with "
    "NOTION_SEARCH_VALIDATION__MAX_SHRINK=1."
)
_MISMATCH = "Check that both pipelines read the same input, then look up the documents that this check lists."


class Fault(NamedTuple):
    problem: str
    remedy: str
    expected: int
    found: int
    workspace: str = _ALL
    type: str = _ALL
    family: str = _ALL

    def row(self) -> Row:
        where: Row = {"workspace": self.workspace, "type": self.type, "family": self.family}
        sizes: Row = {
            "expected": self.expected,
            "found": self.found,
            "difference": self.found - self.expected,
        }
        return {"problem": self.problem} | where | sizes

    def sentence(self) -> str:
        places = {"workspace": self.workspace, "type": self.type, "family": self.family}
        where = "".join(f"{name} {value!r}, " for name, value in places.items() if value != _ALL)
        return f"{self.problem} ({where}expected {self.expected:,}, found {self.found:,})."


def tally[Key: Hashable](counts: Counts, key: Callable[[Group], Key]) -> Counter[Key]:
    total: Counter[Key] = Counter()
    for group, count in counts.items():
        total[key(group)] += count
    return total


def accounting_faults(counts: Counts, accounts: Accounts) -> Iterator[Fault]:
    """Every block has exactly one document, of its type and in its family, or a stated reason for none."""
    expected: Counter[tuple[str, str, bool]] = Counter()
    for routing, account in accounts.items():
        if (known := account.documents + account.skipped) != account.blocks:
            yield Fault(
                "Blocks are unaccounted for", _BUILDER_FAULT, account.blocks, known, account.workspace
            )
        for deleted, types in ((False, account.alive), (True, account.deleted)):
            expected.update({(routing, type, deleted): count for type, count in types.items()})
    found = tally(_of_blocks(counts), lambda group: (group.routing, str(group.block_type), group.deleted))
    for routing, type, deleted in _unequal(expected, found):
        sizes = expected[routing, type, deleted], found[routing, type, deleted]
        place = _name(routing, accounts), type, _family(deleted)
        yield Fault("Documents differ from the lake's count", _BUILDER_FAULT, *sizes, *place)


def quarantine_faults(accounts: Accounts, rejected: int, max_quarantined: float) -> Iterator[Fault]:
    bad = rejected + sum(account.quarantined for account in accounts.values())
    records = rejected + sum(account.blocks for account in accounts.values())
    if bad and bad / records > max_quarantined:
        yield Fault(
            f"{bad / records:.1%} of the records are quarantined; the limit is {max_quarantined * 100:g}%",
            "Correct the records that the build's report lists, or raise validation.max_quarantined.",
            int(max_quarantined * records),
            bad,
        )


def explained_deletions(now: Accounting, before: Accounting, appeared: int) -> int:
    """The most documents of a workspace that its hard deletes and bad records can have removed."""
    # A skipped block that came back hides one that went.
    revived = min(appeared, before.skipped)
    return max(0, now.skipped - before.skipped + revived)


def loss_faults(
    reference: Counts,
    vanished: Counts,
    appeared: Counts,
    accounts: Accounts | None,
    reference_accounts: Accounts,
    max_shrink: float,
) -> Iterator[Fault]:
    """Documents are followed by id, so trash and a change of type lose nothing, and growth hides no loss."""
    if accounts is not None:
        # An extra kind comes and goes with its block's content. The field-level check watches those.
        reference, vanished, appeared = _of_blocks(reference), _of_blocks(vanished), _of_blocks(appeared)
    lost = tally(vanished, _routing)
    gained = tally(appeared, _routing)
    for routing in lost.keys() & (accounts or {}).keys():
        now, before = (accounts or {})[routing], reference_accounts.get(routing, _NO_ACCOUNT)
        lost[routing] = max(0, lost[routing] - explained_deletions(now, before, gained[routing]))
    lost_by_type: Counter[str] = Counter()
    for (routing, type), count in tally(vanished, lambda group: (group.routing, group.type)).items():
        lost_by_type[type] += min(count, lost[routing])

    def judge(held: int, loss: int, floor: int, workspace: str = _ALL, type: str = _ALL) -> Iterator[Fault]:
        if loss >= max(floor, 1) and loss / held > max_shrink:
            problem = f"{loss / held:.0%} of the documents vanished with no deletion to explain it"
            yield Fault(problem, _LOSS, held, held - loss, workspace, type)

    floor = ORDINARY_LOSS if accounts is None else 1
    yield from judge(reference.total(), lost.total(), min(floor, reference.total()))
    for type, held in sorted(tally(reference, _type).items()):
        yield from judge(held, lost_by_type[type], floor, type=type)
    if accounts is None:
        return  # A tenant that has left looks like one that was lost.
    for routing, held in tally(reference, _routing).most_common():
        yield from judge(held, lost[routing], floor, workspace=_name(routing, reference_accounts))


def mismatch_faults(
    candidate: Counts,
    reference: Counts,
    vanished: Counts,
    appeared: Counts,
    examples: Mapping[tuple[str, bool], str],
) -> Iterator[Fault]:
    """Two pipelines over one input give the same ids and counts. `examples`: an id by (type, missing)."""
    held = tally(reference, _type)
    for missing, unpaired in ((True, vanished), (False, appeared)):
        for type, count in sorted(tally(unpaired, _type).items()):
            lack = "Missing from the candidate" if missing else "Only in the candidate"
            problem = f"{lack}: {counted(count, 'document')}, such as {examples[type, missing]!r}"
            yield Fault(
                problem, _MISMATCH, held[type], held[type] + (-count if missing else count), type=type
            )
    # A side with no routing has no workspaces. The field-level check reports that.
    routed = all(any(group.routing for group in side) for side in (candidate, reference))
    found, expected = (
        tally(side, lambda group: (group.routing if routed else _ALL, group.type, group.deleted))
        for side in (candidate, reference)
    )
    for routing, type, deleted in _unequal(expected, found):
        sizes = expected[routing, type, deleted], found[routing, type, deleted]
        yield Fault("Counts differ from the reference", _MISMATCH, *sizes, routing, type, _family(deleted))


def aggregate_result(
    faults: Sequence[Fault],
    candidate: Counts,
    reference: Counts | None,
    accounts: Accounts | None = None,
    rejected: int = 0,
) -> CheckResult:
    """Its rows are the faults, or with none the workspaces, those that changed most first."""
    families = tally(candidate, lambda group: group.deleted)
    numbers = {"documents": candidate.total(), "alive": families[False], "deleted": families[True]}
    numbers["workspaces"] = len(tally(candidate, _routing))
    summary = f"{counted(candidate.total(), 'document')} in {counted(numbers['workspaces'], 'workspace')}."
    if accounts is not None:
        for name in ("blocks", "hard_deleted", "unreachable", "quarantined"):
            numbers[name] = sum(getattr(account, name) for account in accounts.values())
        numbers["quarantined"] += rejected
        summary += " Every block is accounted for."
    if reference is None:
        summary += " There is no earlier build to compare with."
    else:
        numbers["reference_documents"] = reference.total()
        summary += f" The reference has {reference.total():,}."
    if faults:
        others = f" {counted(len(faults) - 1, 'more fault')} found." if faults[1:] else ""
        summary = f"{faults[0].sentence()}{others}\n{faults[0].remedy}"
    now, before = tally(candidate, _type), tally(reference or Counter(), _type)
    return CheckResult(
        name=AGGREGATE,
        passed=not faults,
        summary=summary,
        numbers=dict(numbers),
        rows=tuple(
            [fault.row() for fault in faults] or _workspace_rows(candidate, reference, accounts or {})
        ),
        distribution=tuple(
            TypeCount(type=type, candidate=now[type], reference=None if reference is None else before[type])
            for type, _ in (now | before).most_common()
        ),
    )


def _workspace_rows(candidate: Counts, reference: Counts | None, accounts: Accounts) -> Iterator[Row]:
    now, before = tally(candidate, _routing), tally(reference or Counter(), _routing)
    families = tally(candidate, lambda group: (group.routing, group.deleted))
    for routing in sorted(now | before, key=lambda routing: (-abs(now[routing] - before[routing]), routing)):
        row: Row = {"workspace": _name(routing, accounts)}
        row |= {"alive": families[routing, False], "deleted": families[routing, True]}
        if account := accounts.get(routing):
            row |= account.model_dump(include={"hard_deleted", "quarantined", "unreachable"})
        if reference is not None:
            row |= {"reference": before[routing], "difference": now[routing] - before[routing]}
        yield row


def _unequal(
    expected: Counter[tuple[str, str, bool]], found: Counter[tuple[str, str, bool]]
) -> list[tuple[str, str, bool]]:
    return sorted(key for key in expected.keys() | found.keys() if expected[key] != found[key])


def _of_blocks(counts: Counts) -> Counts:
    return Counter({group: count for group, count in counts.items() if group.block_type is not None})


def _name(routing: str, accounts: Accounts) -> str:
    return accounts[routing].workspace if routing in accounts else routing or "(no routing)"


def _family(deleted: bool) -> str:
    return "deleted" if deleted else "alive"


def _routing(group: Group) -> str:
    return group.routing


def _type(group: Group) -> str:
    return group.type
