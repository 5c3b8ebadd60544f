"""Puts the parts of an entry together into its report."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from effprobe.backends.targets import Request
from effprobe.comparison.accuracy import read_scores
from effprobe.report.comparison import Comparison
from effprobe.report.result import Result
from effprobe.report.side_by_side import SideBySide
from effprobe.report.sweep import Outcome
from effprobe.results.comparison import ModelRow
from effprobe.results.records import Failure
from effprobe.sweep.parts import Part, Parts
from effprobe.sweep.planning import Plan
from effprobe.sweep.units import Unit

_IN_PARTS = (
    "These models were timed in {} sets, each in rounds with the baseline. Compare their ratios: "
    "their latencies also hold the machine's drift between the sets."
)


def folders_of(plans: Sequence[Plan]) -> list[str]:
    name = plans[0].entry.name
    return [name] if len(plans) == 1 else [f"{name}/machine-{n + 1}" for n in range(len(plans))]


def outcomes_of(
    plans: Sequence[Plan], parts: Parts, errors: Mapping[str, str], command: str
) -> list[Outcome]:
    """One for each kind of hardware, and before them their results side by side."""
    entry, outcomes = plans[0].entry, []
    for plan, folder in zip(plans, folders_of(plans), strict=True):
        result = _result(plan, parts, errors, command)
        outcomes.append(
            Outcome(
                folder=folder,
                hardware=plan.hardware.label,
                result=result,
                error=None if result else next(errors[key] for key in plan.keys if key in errors),
            )
        )
    runs = [each.result for each in outcomes if isinstance(each.result, Comparison | Result)]
    if len(runs) > 1:
        together = SideBySide.model_validate({"runs": runs})
        outcomes.insert(0, Outcome(folder=entry.name, hardware="every kind", result=together))
    return outcomes


def _result(plan: Plan, parts: Parts, errors: Mapping[str, str], command: str) -> Any:
    paths = {key: parts.paths[key] for key in plan.keys if key in parts.paths and key not in errors}
    loaded = {path: parts.read(path) for path in sorted(set(paths.values()))}
    results: list[Any] = [part.result for part in loaded.values()]
    if not results:
        return None
    result = results[0]
    if plan.wholes[0].baseline:
        by_key = {key: loaded[path] for key, path in paths.items()}
        result = _joined(
            plan, results, [x for unit in plan.wholes for x in _rows(unit, by_key, errors)]
        )
    if plan.wholes[0].baseline or any(part.node for part in loaded.values()):
        result = result.model_copy(update={"command": command})  # no command of its own repeats it
    if accuracy := plan.entry.options.get("accuracy"):
        result = result.model_copy(update={"scores": read_scores(Path(accuracy), plan.names)})
    return result


def _joined(plan: Plan, results: list[Comparison], rows: list[ModelRow]) -> Comparison:
    names = {row.name for row in rows}
    scored = [each.scores for each in results if each.scores]
    values = {k: x for each in scored for k, x in each.values.items() if k in names}
    speeds = {k: x for each in results for k, x in each.published.items() if k in names}
    joined = {
        "rows": rows,
        "wall_s": sum(each.wall_s for each in results),
        "notices": [
            *[_IN_PARTS.format(len(results))] * (len(results) > len(plan.wholes)),
            *dict.fromkeys(notice for each in results for notice in each.notices),
        ],
        "scores": scored[0].model_copy(update={"values": values}) if values else None,
        "published": {name: speeds[name] for name in plan.names if name in speeds},
    }
    return results[0].model_copy(update=joined)


def _rows(unit: Unit, parts: Mapping[str, Part], errors: Mapping[str, str]) -> Iterator[ModelRow]:
    """Under today's names. The baseline's are those of the first set."""
    assert unit.baseline
    first = next((parts[key] for key in unit.keys if key in parts), None)
    if first and not unit.is_baseline_alone:
        yield from _renamed(first, first.result.rows[0].name, unit.baseline.name, unit)
    for member in unit.members:
        if part := parts.get(member.key):
            yield from _renamed(part, part.names[member.key], member.name, unit)
        else:
            yield ModelRow(
                group=_group(first.result.rows[0].group if first else "", unit),
                name=member.name,
                label=member.name,
                target=Request.of(unit.options).targets()[0],
                baseline=False,
                input="",
                failure=Failure(kind="failed", detail=errors[member.key]),
            )


def _renamed(part: Part, old: str, new: str, unit: Unit) -> Iterator[Any]:
    for row in part.result.rows:
        if row.name == old:
            yield row.model_copy(
                update={"name": new, "label": new, "group": _group(row.group, unit)}
            )


def _group(in_its_part: str, unit: Unit) -> str:
    """A part knew of one target, so only the size after the comma still serves."""
    return unit.target + "".join(in_its_part.partition(", ")[1:])
