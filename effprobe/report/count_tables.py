"""A count as text, the same in the terminal and in the reports."""

from effprobe.report.text import TextTable, digits, in_bytes, printable, scaled
from effprobe.results.counts import Counted, Totals

_COLUMNS = ["Params", "FLOPs", "%", "Activations", "Weights", "% MAC", "FLOPs/B", "Peak"]
_MOST_INPUTS_SHOWN = 8
_NOTABLE_SHARE = 0.02


def facts(count: Counted) -> dict[str, str]:
    totals = count.totals
    inputs = count.inputs[:_MOST_INPUTS_SHOWN]
    if hidden := len(count.inputs) - len(inputs):
        inputs.append(f"and {hidden} more")
    lines = {
        "Input": ", ".join(inputs),
        "Assumed": "; ".join(count.assumed),
        "Parameters": _exactly(count.params),
        "FLOPs (mult-adds)": _exactly(count.madds) + " or more" * bool(count.uncounted),
        "fvcore's FLOPs": "" if count.fvcore_flops is None else _exactly(count.fvcore_flops),
        "Element operations": scaled(totals.element_ops),
        "MAC (memory access)": (
            f"{in_bytes(count.memory_bytes)}: {in_bytes(totals.activation_bytes)} of activations, "
            f"{in_bytes(totals.weight_bytes)} of weights"
        ),
        "FLOPs per byte": _intensity(totals),
        "Peak activations": in_bytes(totals.peak_activation_bytes),
    }
    return {name: printable(value) for name, value in lines.items() if value}


def warnings(count: Counted) -> list[str]:
    lines = []
    if count.uncounted:
        lines.append(
            f"Not counted: {printable(', '.join(count.uncounted))}. The totals lack any products "
            "in there. effprobe.register_formula adds a formula."
        )
    unused = [each for each in count.operators if each.kind == "not run"]
    if (params := sum(each.params for each in unused)) > _NOTABLE_SHARE * count.params:
        largest = printable(max(unused, key=lambda each: each.params).module or "the top level")
        lines.append(
            f"With this input, {scaled(params)} parameters are never read, as in {largest}."
        )
    if count.depends_on_values:
        lines.append(
            "The model looks at values to choose a shape or a branch, so this count holds for this "
            "input and these weights."
        )
    return lines


def tables(count: Counted, depth: int) -> list[TextTable]:
    kinds = [[kind, *_cells(totals, count.totals)] for kind, totals in count.by_kind.items()]
    found = [TextTable("By kind", ["Kind", *_COLUMNS], kinds)]
    if modules := _module_rows(count, depth):
        found.append(TextTable("By module", ["Module", *_COLUMNS], modules))
    if count.fvcore is not None:
        rows = [
            [x.op, f"{x.madds:,}", f"{x.fvcore:,}", f"{x.fvcore - x.madds:+,}", x.reason]
            for x in count.fvcore
        ]
        columns = ["Operator", "FLOPs", "fvcore", "Difference", "Why"]
        found.append(TextTable("Beside fvcore", columns, rows))
    return found


def _module_rows(count: Counted, depth: int) -> list[list[str]]:
    rows = [
        ["  " * level + printable(name.rpartition(".")[2]), *_cells(totals, count.totals)]
        for name, totals in count.by_module.items()
        if (level := name.count(".")) < depth
    ]
    own = [operator for operator in count.operators if not operator.module]
    if rows and own:
        rows.append(["(top level)", *_cells(Totals.of(own), count.totals)])
    return rows


def _cells(part: Totals, whole: Totals) -> list[str]:
    cells = [
        part.params and scaled(part.params),
        part.madds and scaled(part.madds),
        part.madds and f"{100 * part.madds / whole.madds:.1f}",
        part.activation_bytes and in_bytes(part.activation_bytes),
        part.weight_bytes and in_bytes(part.weight_bytes),
        part.memory_bytes and f"{100 * part.memory_bytes / whole.memory_bytes:.1f}",
        part.madds and _intensity(part),
        part.peak_activation_bytes and in_bytes(part.peak_activation_bytes),
    ]
    return [cell or "" for cell in cells]


def _intensity(totals: Totals) -> str:
    ratio = totals.madds_per_byte
    return digits(ratio) if ratio >= 1 else f"{ratio:.2f}"


def _exactly(count: int) -> str:
    return f"{count:,} ({scaled(count)})" if count >= 1000 else str(count)
