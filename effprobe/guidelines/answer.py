"""Turns one guideline's timings on one target into a finding and a sentence."""

import itertools
from collections.abc import Sequence

from effprobe.guidelines import caveats
from effprobe.guidelines.evidence import Evidence, Timed
from effprobe.results.records import Answer, Finding, Verdict

_SHOWN_BY: dict[Finding, Verdict] = {
    "holds": "slower",
    "reversed": "faster",
    "no effect": "equivalent",
    "inconclusive": "inconclusive",
}


def answer(timed: Sequence[Timed]) -> Answer:
    """`timed` has one group for each width."""
    basis = [each.evidence for each in timed]
    finding = _finding(basis)
    showing = [each for each in basis if each.verdict == _SHOWN_BY[finding]]
    cited = (showing or basis)[0]

    found: list[caveats.Caveat] = []
    if finding in ("holds", "reversed") and len(showing) < len(basis):
        found.append(caveats.Caveat(f"at {len(showing)} of {len(basis)} widths"))
    controls = [each.from_control for each in timed if each.from_control]
    if controls or len(timed) > 1:
        found.append(caveats.Caveat(note=f"{_by_width([each.from_paper for each in timed])}."))
    if controls:
        flag = "from the aligned control" if cited in controls else None
        note = f"With aligned widths and exactly equal FLOPs, {_by_width(controls)}."
        found.append(caveats.Caveat(flag, note))
    found += caveats.find(timed, basis, cited)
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
        return f"It depends on the width: {_by_width(basis)}."
    if row.ratio is None:
        for each in (row, baseline):
            if each.failure:
                return f"{each.name} was not timed: {each.failure.kind}."
        return "The run was stopped before this was timed."
    core = f"{row.label} takes {row.ratio} as long as {baseline.label}"
    if equal_madds:
        core = f"At {cited.width}, {core}"
    flops_explain_it = cited.verdict == "equivalent" and row.ratio.verdict != "equivalent"
    if flops_explain_it or not equal_madds:
        core += f", for {row.madds_ratio:.2f}x the FLOPs"
    if row.ratio.low is None:
        return f"{core}, from too few workers for an interval."
    if cited.verdict == "inconclusive":
        return f"{core}, too close to call."
    return f"{core}."


def _by_width(evidence: Sequence[Evidence]) -> str:
    return "; ".join(
        f"{label} takes "
        + ", ".join(f"{each.row.ratio or 'an unknown time'} at {each.width}" for each in same)
        for label, same in itertools.groupby(evidence, key=lambda each: each.row.label)
    )
