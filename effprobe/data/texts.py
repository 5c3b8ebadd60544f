"""Sentences from a text file, a table or JSON lines."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from effprobe.data.raw import RawSamples
from effprobe.errors import UsageError
from effprobe.text_files import read_text

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson")

_MAX_BYTES = 200_000_000
_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_COLUMNS = {"text": "text", "text_pair": "pair", "label": "label", "labels": "label"}
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]+|(?:#|//).*)*+")
_TOTAL = re.compile(r"(grand )?total:?|sum:?", re.IGNORECASE)
_NO_LABEL = re.compile(r"#.*[!?]|#?n/a|na|null|none|-|\?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    text: str
    pair: str | None = None
    label: Any = None


def read(path: Path) -> RawSamples:
    content = read_text(path, _MAX_BYTES)
    suffix = path.suffix.lower()
    if suffix == ".txt":
        lines = enumerate(io.StringIO(content, newline=None), start=1)
        rows = [_Row(number, line.strip()) for number, line in lines if line.strip()]
    elif suffix in (".jsonl", ".ndjson"):
        rows = list(_json_rows(re.sub(r"\r\n?", "\n", content), path))
    else:
        rows = _without_summary(list(_table_rows(content, path)))
    names = [row.label for row in rows if isinstance(row.label, str)]
    if len(names) < len(rows) and all(map(_NO_LABEL.fullmatch, names)):  # gaps among numbers
        rows = [row._replace(label=None) if isinstance(row.label, str) else row for row in rows]
    labelled = any(row.label is not None for row in rows)
    for row in rows:
        if not row.text.strip():
            raise UsageError(f"{path}, line {row.line}: the text is empty. Remove the row.")
        if labelled and row.label is None:
            raise UsageError(f"{path}, line {row.line}: the label is missing. Others have one.")
    words = set()
    if any(isinstance(row.label, str) for row in rows):  # then numbers among them are names too
        rows = [row._replace(label=str(row.label)) for row in rows]
        words = {row.label.casefold() for row in rows}
    return RawSamples(
        "text",
        sizes=[len(row.text) + len(row.pair or "") for row in rows],
        name=lambda index: f"line {rows[index].line}",
        read=lambda index: (row.text, row.pair) if (row := rows[index]).pair else row.text,
        label=(lambda index: rows[index].label) if labelled else None,
        label_names=sorted(words),
    )


def _json_rows(content: str, path: Path) -> Iterator[_Row]:
    for number, record in _json_records(content, path):
        keys = record if isinstance(record, dict) else {}
        fields = {column: keys[key] for key in keys if (column := _column(key))}
        text, pair = fields.get("text"), fields.get("pair")
        if not isinstance(text, str) or not isinstance(pair, str | None):
            raise UsageError(f'{path}, line {number}: there is no string under "text".')
        yield _Row(number, text, pair, _label(fields.get("label")))


def _json_records(content: str, path: Path) -> Iterator[tuple[int, object]]:
    """Each with its line. They may also stand in one list, or between comments."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while (start := _BETWEEN_RECORDS.match(content, position).end()) < len(content):  # type: ignore[union-attr]
        line += content.count("\n", position, start)
        try:
            record, position = decoder.raw_decode(content, start)
        except (ValueError, RecursionError):
            raise UsageError(f"{path}, line {line}: this is not one JSON object.") from None
        yield line, record
        line += content.count("\n", start, position)


def _without_summary(rows: list[_Row]) -> list[_Row]:
    """A spreadsheet may have a row of units under its header, and a total at its end."""
    if rows and not rows[0].text and re.fullmatch(r"\W+|[(\[].*[)\]]", str(rows[0].label)):
        rows = rows[1:]
    labels = [row.label for row in rows]
    if rows and _TOTAL.fullmatch(rows[-1].text) and all(isinstance(x, int | float) for x in labels):
        return rows[:-1] if math.isclose(labels[-1], sum(labels[:-1])) else rows
    return rows


def _table_rows(content: str, path: Path) -> Iterator[_Row]:
    separator, header_line, header = _header(content, path)
    columns = [_column(cell) for cell in header]
    if twice := [name for name in filter(None, columns) if columns.count(name) > 1]:
        raise UsageError(f"{path}, line {header_line}: two columns are called {twice[0]}.")
    width = max(place for place, cell in enumerate(header, start=1) if cell.strip())
    lines = io.StringIO(content, newline="").readlines()[header_line:]
    if separator == "\t" and {x.count("\t") for x in lines if x.strip()} == {len(header) - 1}:
        lines = ["\t".join(map(_quoted, x.rstrip("\r\n").split("\t"))) for x in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if len(header) == 1:  # nothing else could follow an unquoted comma
                cells = [lines[line - header_line - 1]] if len(cells) > 1 else cells
            if any(cell.strip() for cell in cells[width:]):
                raise UsageError(
                    f"{path}, line {line}: there are more cells than headings. "
                    f"Put quotes around a text that holds {separator!r}."
                )
            if any(cell.strip() for cell in cells) and [*map(_column, cells)] != columns:
                fields = dict(zip(columns, (cell.strip() for cell in cells), strict=False))
                text, label = fields.get("text", ""), _label(fields.get("label"))
                yield _Row(line, text, fields.get("pair"), label)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: {error}. Check its quotes.") from None


def _quoted(cell: str) -> str:
    """Where each line is a whole row, a quotation mark is text unless it wraps the cell."""
    if re.fullmatch(r'\s*"(?:[^"]|"")*+"', cell):
        return cell
    return '"' + cell.replace('"', '""') + '"'


def _header(content: str, path: Path) -> tuple[str, int, list[str]]:
    """The separator, and the first line that has a cell called `text`. Titles are passed over."""
    lines = io.StringIO(content, newline=None)
    for number, line in zip(range(1, _MAX_LINES_ABOVE_HEADER), lines, strict=False):
        for separator in _SEPARATORS if "text" in line[:10_000].lower() else "":
            (cells,) = csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
            if "text" in map(_column, cells):
                return separator, number, cells
    raise UsageError(f'{path} has no column headed "text". Add a header, as in: text,label')


def _column(heading: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\s-]+", "_", heading.strip().lower()))


def _label(value: Any) -> Any:
    """A whole number, however it is written, is the index of a class."""
    if isinstance(value, bool):
        return int(value)
    if not isinstance(value, str | float):
        return value
    text = str(value).strip()
    try:
        number = float(text.removeprefix("'").replace(",", "."))
    except ValueError:
        return text or None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number
