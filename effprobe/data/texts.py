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

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl", ".ndjson")

_MAX_BYTES = 200_000_000
_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_COLUMNS = {"text": "text", "text_pair": "pair", "label": "label", "labels": "label"}


class _Row(NamedTuple):
    line: int
    text: str
    pair: str | None = None
    label: Any = None


def read(path: Path) -> RawSamples:
    content = _decoded(path)
    suffix = path.suffix.lower()
    if suffix == ".txt":
        lines = enumerate(io.StringIO(content, newline=None), start=1)
        rows = [_Row(number, line.strip()) for number, line in lines if line.strip()]
    elif suffix in (".jsonl", ".ndjson"):
        rows = list(_json_rows(content, path))
    else:
        rows = list(_table_rows(content, path))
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


def _decoded(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over {_MAX_BYTES // 10**6} MB, which is the limit for text.")
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None


def _json_rows(content: str, path: Path) -> Iterator[_Row]:
    for number, line in enumerate(io.StringIO(content, newline=None), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            raise UsageError(f"{path}, line {number}: this is not one JSON object.") from None
        keys = record if isinstance(record, dict) else {}
        fields = {column: keys[key] for key in keys if (column := _column(key))}
        text, pair = fields.get("text"), fields.get("pair")
        if not isinstance(text, str) or not isinstance(pair, str | None):
            raise UsageError(f'{path}, line {number}: there is no string under "text".')
        yield _Row(number, text, pair, _label(fields.get("label")))


def _table_rows(content: str, path: Path) -> Iterator[_Row]:
    separator, header_line, header = _header(content, path)
    columns = [_column(cell) for cell in header]
    if twice := [name for name in filter(None, columns) if columns.count(name) > 1]:
        raise UsageError(f"{path}, line {header_line}: two columns are called {twice[0]}.")
    width = max(place for place, cell in enumerate(header, start=1) if cell.strip())
    lines = io.StringIO(content, newline="").readlines()[header_line:]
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
