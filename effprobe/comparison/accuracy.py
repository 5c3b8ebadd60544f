"""Reads a name and a score for each model from a table, as a spreadsheet saves it."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from effprobe.comparison import score_cells
from effprobe.comparison.layout import Seat
from effprobe.errors import UsageError
from effprobe.report.text import printable
from effprobe.results.comparison import Scores
from effprobe.text_files import read_text

_MOST_BYTES = 10_000_000
_SEPARATORS = ",;\t|"
_NO_SCORE = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "#n/a", "na", "nan", "null", "none", "?"}
_MODEL_HEADING = re.compile(r"(model|net(work)?|arch(itecture)?|name|file)(s|[ _]?name)?", re.I)
_REMARK_HEADING = re.compile(r"note|comment|remark|description", re.IGNORECASE)
# Scores this far apart, on both sides of 1, are a fraction and a percentage.
_OTHER_SCALE = 10


@dataclass(frozen=True)
class _Line:
    number: int
    model: str | None
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_scores(path: Path, names: Sequence[str]) -> Scores:
    """Lines that name none of the models, such as titles, are passed over."""
    # Names and numbers are ASCII, so a heading in an old encoding does no harm.
    text = unicodedata.normalize("NFKC", read_text(path, _MOST_BYTES, errors="replace"))
    lines = max((_lines(text, each, names, path) for each in _SEPARATORS), key=_rows_of_models)
    rows = [line for line in lines if line.model]
    if not _rows_of_models(lines):
        raise UsageError(
            f"{path} has no row with a model's name and a score, as in {names[0]},71.9"
        )
    above = [line for line in lines if line.number < rows[0].number]
    header = _header(above)
    column = _score_column(rows, header, path)
    heading = header.cell(column) if header else ""
    below = [line.cell(column) for line in lines if not header or line.number > header.number]
    values = _values(rows, column, heading, score_cells.decimal_marks(below), path)
    return Scores(
        title=printable(heading) or "Accuracy",
        higher_is_better=not score_cells.lower_is_better(heading),
        published=False,
        values=values,
    )


def measured_scores(seats: Sequence[Seat]) -> Scores | None:
    """Each model's, from the first of its rows that was scored on the samples."""
    scored = {
        seat.subject.name: seat.answers
        for seat in reversed(seats)
        if seat.answers and seat.answers.accuracies
    }
    if not scored:
        return None
    title = next(iter(scored.values())).score
    values = {name: answers.score_in_tables for name, answers in scored.items()}
    return Scores(title=title, higher_is_better=True, published=False, values=values)


def _lines(text: str, separator: str, names: Sequence[str], path: Path) -> list[_Line]:
    """The models' names are in the column that holds most of them, or the first such one."""
    known = _spellings(names)
    reader = csv.reader(text.splitlines(keepends=True), delimiter=separator, skipinitialspace=True)
    try:
        lines = [_Line(reader.line_num, None, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Save it as CSV.") from None
    found = {
        (n, known[x])
        for line in lines
        for n, c in enumerate(line.cells)
        if (x := _plain(c)) in known
    }
    models_in = Counter(column for column, _ in found)
    column = max(sorted(models_in), key=models_in.__getitem__, default=0)
    return [replace(line, model=known.get(_plain(line.cell(column)))) for line in lines]


def _rows_of_models(lines: list[_Line]) -> int:
    return sum(bool(line.model) and len(line.cells) > 1 for line in lines)


def _spellings(names: Sequence[str]) -> dict[str, str]:
    """A name may lack its zoo or its suffix, as long as that fits only one model."""
    short = [_plain(re.sub(r"^(torchvision|timm|hf):|\.(onnx|pt2?|pth)$", "", x)) for x in names]
    plain = [_plain(name) for name in names]
    return {
        spelling: name
        for spellings in (short, plain)
        for spelling, name in zip(spellings, names, strict=True)
        if spellings.count(spelling) == 1
    }


def _plain(name: str) -> str:
    return re.sub(
        r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).removeprefix("'").strip().casefold()
    )


def _header(above: list[_Line]) -> _Line | None:
    """A title may hold commas and name a score too, but it comes before the header."""
    worded = [
        line
        for line in above
        if sum(bool(re.search(r"\w", cell)) for cell in line.cells) > (line.cell(0) != "")
        and all(score_cells.any_number(cell) is None for cell in line.cells)
    ]
    naming_models = [x for x in worded if any(map(_MODEL_HEADING.fullmatch, x.cells))]
    naming_a_score = [x for x in worded if any(map(score_cells.names_a_score, x.cells))]
    return next(reversed(naming_models or naming_a_score or worded), None)


def _score_column(rows: list[_Line], header: _Line | None, path: Path) -> int:
    headings = header.cells if header else []
    numeric = [
        column
        for column in range(max(len(row.cells) for row in rows))
        if any(score_cells.any_number(row.cell(column)) is not None for row in rows)
    ]
    headed = [column for column, x in enumerate(headings) if score_cells.names_a_score(x)]
    headed = [column for column in headed if headings[column].lower() == "accuracy"] or headed
    costs = [column for column, x in enumerate(headings) if score_cells.names_a_cost(x)]
    candidates = [x for x in numeric if (x in headed or not headed) and x not in costs]
    if not candidates:
        raise UsageError(
            f"{path}, line {rows[0].number}: there is no score beside {rows[0].model}."
        )
    column, *others = candidates
    spilt = (row for row in rows if _has_spilt(row, header, column))
    if unclear := rows[0] if others else next(spilt, None):
        raise UsageError(
            f"{path}, line {unclear.number}: it is unclear which number is the score. "
            'Keep one column headed "accuracy", and write decimals with a point.'
        )
    return column


def _has_spilt(row: _Line, header: _Line | None, column: int) -> bool:
    """A comma in a number that is not quoted cuts it into two cells, and moves the rest along."""
    if not header:
        return False
    cuts = [
        place
        for place in range(column + 1)
        if row.cell(place).lstrip("-").isdecimal() and re.match(r"[0-9]", row.cell(place + 1))
    ]
    after = header.cell(column + 1)
    has_no_place = column in cuts and (not after or bool(_REMARK_HEADING.search(after)))
    return has_no_place or (bool(cuts) and len(row.cells) > len(header.cells))


def _values(
    rows: list[_Line], column: int, heading: str, marks: set[str], path: Path
) -> dict[str, float]:
    """`marks` are the decimal marks that the column is known to use."""
    values: dict[str, float] = {}
    for row in rows:
        cell, where = row.cell(column), f"{path}, line {row.number}"
        if cell.lower() not in _NO_SCORE:
            value = _value(cell, heading, marks, where)
            if values.setdefault(str(row.model), value) != value:
                raise UsageError(f"{where}: {row.model} has a second score. Keep one.")
    in_percent = any(row.cell(column).endswith("%") for row in rows)
    largest = max(values.values(), default=0) if score_cells.may_be_a_share(heading) else 0
    for row in rows:
        cell, value = row.cell(column), abs(values.get(str(row.model), 0))
        is_fraction = 0 < value <= 1 and cell.lower() not in _NO_SCORE and not cell.endswith("%")
        if is_fraction and (in_percent or largest > max(1, _OTHER_SCALE * value)):
            raise UsageError(
                f"{path}, line {row.number}: {cell} stands among percentages. Write all scores "
                "alike, or add % to each that is one."
            )
    return values


def _value(cell: str, heading: str, marks: set[str], where: str) -> float:
    value = score_cells.any_number(cell)
    if score_cells.reads_either_way(cell):
        own = "," if "," in cell else "."
        if cell.endswith("%") or score_cells.is_at_most_100(heading):
            mark = own
        elif len(marks) == 1:
            (mark,) = marks
        elif own == "." and not marks:
            mark = own
        else:
            digits = cell.replace(own, "")
            raise UsageError(
                f"{where}: {cell} could be {digits} or {cell.replace(',', '.')}. Write it without "
                "a mark between thousands, and all decimals with a point."
            )
        value = score_cells.number(cell, mark)
    if value is None:
        raise UsageError(f"{where}: {cell!r} is not a number. Mend it, or leave it empty.")
    return value
