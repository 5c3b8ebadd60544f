"""Turns one guideline's timings on one target into a finding and a sentence."""

from collections.abc import Sequence

from effprobe.guidelines import caveats
from effprobe.guidelines.evidence import Evidence, Timed
from effprobe.results.records import Answer, Finding, Verdict
from effprobe.results.statistics import MARGIN

_SHOWN_BY: dict[Finding, Verdict] = {
    "holds": "slower",
    "reversed": "faster",
    "no effect": "equivalent",
    "inconclusive": "inconclusive",
}


def answer(timed: Sequence[Timed]) -> Answer:
    """`timed` has one group for each width."""
    paper = [each.evidence(each.group.probe.label) for each in timed]
    controls = [
        each.evidence(each.group.controls[-1].label) for each in timed if each.group.controls
    ]
    # The paper's widths also change which kernels run. Where the controls differ, believe them.
    overruled = _finding(controls) not in ("inconclusive", _finding(paper))
    basis, other = (controls, paper) if overruled else (paper, controls)
    finding = _finding(basis)
    showing = [each for each in basis if each.verdict == _SHOWN_BY[finding]]
    cited = (showing or basis)[0]

    found: list[caveats.Caveat] = []
    if finding in ("holds", "reversed") and len(showing) < len(basis):
        found.append(caveats.Caveat(f"at {len(showing)} of {len(basis)} widths"))
    if len(basis) > 1:
        found.append(caveats.Caveat(note=f"{cited.row.label} by width: {_by_width(basis)}."))
    if other:
        source = "The paper's widths" if overruled else "Aligned widths with exactly equal FLOPs"
        note = f"{source}, {other[0].row.label}: {_by_width(other)}."
        found.append(caveats.Caveat("from the aligned control" if overruled else None, note))
    found += caveats.find(timed, basis)
    return Answer(
        target=cited.row.target,
        finding=finding,
        sentence=_sentence(cited, basis, equal_madds=timed[0].group.guideline.equal_madds),
        group=cited.row.group,
        name=cited.row.name,
        flags=[caveat.flag for caveat in found if caveat.flag],
        notes=[caveat.note for caveat in found if caveat.note],
    )


def _finding(evidence: Sequence[Evidence]) -> Finding:
    verdicts = {each.verdict for each in evidence}
    if _contradictory(evidence):
        return "inconclusive"
    if "slower" in verdicts:
        return "holds"
    if "faster" in verdicts:
        return "reversed"
    return "no effect" if verdicts == {"equivalent"} else "inconclusive"


def _contradictory(evidence: Sequence[Evidence]) -> bool:
    return {"slower", "faster"} <= {each.verdict for each in evidence}


def _sentence(cited: Evidence, basis: Sequence[Evidence], *, equal_madds: bool) -> str:
    row, baseline = cited.row, cited.baseline
    if _contradictory(basis):
        return f"It depends on the width: {row.label} takes {_by_width(basis)}."
    if row.ratio is None:
        for each in (row, baseline):
            if each.failure:
                return f"{each.name} was not timed: {each.failure.kind}."
        return "The run was stopped before this was timed."
    core = f"{row.label} takes {row.ratio} as long as {baseline.label}"
    core = f"At {cited.width}, {core}" if equal_madds else core
    if not equal_madds:
        core += f", for {row.madds_ratio:.2f}x the FLOPs"
    if row.ratio.low is None:
        return f"{core}, from too few workers for an interval."
    if cited.verdict == "inconclusive":
        return f"{core}, too near the {MARGIN - 1:.0%} margin to call."
    if equal_madds and cited.verdict == "equivalent" and row.ratio.verdict != "equivalent":
        return f"{core}, for {row.madds_ratio:.2f}x the FLOPs."
    return f"{core}."


def _by_width(evidence: Sequence[Evidence]) -> str:
    return ", ".join(f"{each.row.ratio or 'no ratio'} at {each.width}" for each in evidence)
