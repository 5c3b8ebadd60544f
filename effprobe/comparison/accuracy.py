"""Reads a name and a score for each model from a table, as a spreadsheet saves it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from effprobe.comparison.layout import Seat
from effprobe.errors import UsageError
from effprobe.report.text import printable
from effprobe.results.comparison import Scores

_MOST_BYTES = 10_000_000
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_NO_SCORE = {"", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "#n/a", "na", "nan", "null", "none", "?"}
_LOWER = r"err|loss|perplexity|(?<![a-z])(wer|cer|ppl|r?mse|mae)(?![a-z])"
_HIGHER = r"acc|f1|auc|iou|bleu|precision|recall|(?<![a-z])m?ap(?![a-z])"
_DIRECTION = re.compile(f"(?P<lower>{_LOWER})|{_HIGHER}", re.IGNORECASE)
_SCORE_HEADING = re.compile(f"{_LOWER}|{_HIGHER}|top.?[15]|score", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    number: int
    model: str | None
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_scores(path: Path, names: Sequence[str]) -> Scores:
    """Lines that name none of the models, such as titles, are passed over."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            text = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > _MOST_BYTES:
        raise UsageError(f"{path} is over {_MOST_BYTES // 10**6} MB. Keep one row for each model.")
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    lines = max((_lines(text, each, names, path) for each in _SEPARATORS), key=_rows_of_models)
    rows = [line for line in lines if line.model]
    if not _rows_of_models(lines):
        raise UsageError(
            f"{path} has no row with a model's name and a score, as in {names[0]},71.9"
        )
    above = [line for line in lines if line.number < rows[0].number]
    column, heading = _score_column(rows, _header(above), path)
    direction = _DIRECTION.search(heading)
    return Scores(
        title=printable(heading) or "Accuracy",
        higher_is_better=not (direction and direction["lower"]),
        published=False,
        values=_values(rows, column, path),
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
    return re.sub(r"[\s_.-]+", "_", name.removeprefix("'").strip().casefold())


def _header(above: list[_Line]) -> _Line | None:
    """A title has one cell, and another model's row has a number or a remark."""
    worded = [
        line
        for line in above
        if sum(bool(re.search(r"\w", cell)) for cell in line.cells) > (line.cell(0) != "")
        and all(_number(cell) is None for cell in line.cells)
    ]
    naming_a_score = [line for line in worded if any(map(_SCORE_HEADING.search, line.cells))]
    return next(iter(naming_a_score or worded), None)


def _score_column(rows: list[_Line], header: _Line | None, path: Path) -> tuple[int, str]:
    headings = header.cells if header else []
    columns = range(max(len(row.cells) for row in rows))
    numeric = [c for c in columns if any(_number(row.cell(c)) is not None for row in rows)]
    headed = [column for column, heading in enumerate(headings) if _SCORE_HEADING.search(heading)]
    candidates = [column for column in numeric if column in headed or not headed]
    where = f"{path}, line {rows[0].number}"
    if not candidates:
        raise UsageError(f"{where}: there is no score beside {rows[0].model}.")
    column, *others = candidates
    # A decimal comma that is not quoted spills into a column with no heading.
    if others or (column + 1 in numeric and not (header and header.cell(column + 1))):
        raise UsageError(
            f"{where}: it is unclear which number is the score. "
            'Keep one column headed "accuracy", and write decimals with a point.'
        )
    return column, header.cell(column) if header else ""


def _number(cell: str) -> float | None:
    digits = cell.removeprefix("'").removesuffix("%").strip().replace("\N{MINUS SIGN}", "-")
    return float(digits.replace(",", ".")) if _NUMBER.fullmatch(digits) else None


def _values(rows: list[_Line], column: int, path: Path) -> dict[str, float]:
    values: dict[str, float] = {}
    in_percent = any(row.cell(column).endswith("%") for row in rows)
    for row in rows:
        cell, value = row.cell(column), _number(row.cell(column))
        where = f"{path}, line {row.number}"
        if value is None:
            if cell.lower() not in _NO_SCORE:
                raise UsageError(f"{where}: {cell!r} is not a number. Mend it, or leave it empty.")
        elif in_percent and not cell.endswith("%") and abs(value) <= 1:
            raise UsageError(f"{where}: {cell} stands among percentages. Write all scores alike.")
        elif values.setdefault(str(row.model), value) != value:
            raise UsageError(f"{where}: {row.model} has a second score. Keep one.")
    return values
