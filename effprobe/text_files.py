"""Reads a file that a person has typed, pasted or saved from a spreadsheet."""

import json
import re
from pathlib import Path

from effprobe.errors import UsageError

_FENCED = re.compile(r"(\s*)```\w*(.*?)```\s*", re.DOTALL)


def read_text(path: Path, max_bytes: int, *, errors: str = "strict") -> str:
    """Without a Markdown fence around it, or NULs that pad it. Its lines keep their numbers."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise UsageError(f"{path} is over {max_bytes // 10**6} MB, which is the limit.")
        if content.startswith(b"PK\x03\x04"):
            raise UsageError(f"{path} is a workbook or an archive. Save it as CSV or as text.")
        text = content.decode(json.detect_encoding(content), errors).replace("\0", "")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    fenced = _FENCED.fullmatch(text) if "```" in text[:100] else None
    return fenced[1] + fenced[2] if fenced else text
