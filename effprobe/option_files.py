"""Options in a TOML file, under the names that the command line has for them."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from effprobe.errors import UsageError
from effprobe.options import suggestion
from effprobe.text_files import read_text

FILE_KEYWORDS = (
    *("models", "baseline", "original", "inputs", "weights", "accuracy"),
    *("data", "preprocess", "metric"),
)

_FOLDER_KEYWORDS = ("data", "preprocess")
_MOST_BYTES = 10_000_000
# Web pages put no-break spaces before a key, and around its equals sign.
_PASTED_SPACE = re.compile(r"^\xa0+|\xa0(?==)|(?<==)\xa0", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    text = re.sub(r"\r\n?", "\n", read_text(path, _MOST_BYTES))
    try:
        return tomllib.loads(_PASTED_SPACE.sub(" ", text))
    except RecursionError:
        raise UsageError(f"{path} nests too deeply. Keep to lists of values.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_hint(str(error))}") from None


def _hint(error: str) -> str:
    if "Unescaped" in error or "hex value" in error:
        return r" Write a Windows path in single quotes, as in 'C:\models\a.onnx'."
    if "Expected newline" in error or "Invalid value" in error:
        return ' Text and units need straight quotes, as in "5ms", and true is in lower case.'
    return ""


def keywords_from(
    table: Mapping[str, Any], known: Mapping[str, object], place: str
) -> dict[str, Any]:
    """`known` has a function's keywords with their defaults. `place` starts each message."""
    spellings = {name.replace("_", "-"): name for name in known} | {"input": "inputs"}
    switches = {name for name, default in known.items() if isinstance(default, bool)}
    found: dict[str, Any] = {}
    for key, value in table.items():
        word = key.strip().lower().replace("_", "-").lstrip("-")
        negated = word.startswith("no-") and spellings.get(word[3:]) in switches
        name = spellings.get(word[3:] if negated else word)
        if name is None or name not in known:
            raise UsageError(f"{place}: {key} is an unknown key.{suggestion(word, spellings)}")
        if name in found:
            raise UsageError(f"{place}: {key} is given twice.")
        if (name in switches) != isinstance(value, bool):
            wanted = (
                "true or false, without quotes"
                if name in switches
                else "a value, not true or false"
            )
            raise UsageError(f"{place}: {key} takes {wanted}.")
        values = value if isinstance(value, list) else [value]
        if not values or not all(isinstance(each, str | int | float) for each in values):
            raise UsageError(f"{place}: {key} takes text, a number, or a list of them.")
        values = [
            int(x) if isinstance(x, str) and x.isdecimal() and len(x) < 20 else x for x in values
        ]
        found[name] = values if isinstance(value, list) else not value if negated else values[0]
    return found


def relative_to(folder: Path, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A file that a TOML file names is looked for beside it."""

    def placed(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [placed(name, each) for each in value]
        before, file, after = file_in(str(value), folder, folders=name in _FOLDER_KEYWORDS)
        return f"{before}{file}{after}" if file else value

    return {name: placed(name, x) if name in FILE_KEYWORDS else x for name, x in keywords.items()}


def file_in(text: str, folder: Path, *, folders: bool = False) -> tuple[str, Path | None, str]:
    """The file or folder in a MODEL, an input or a path, and the text around it."""
    name, equals, rest = text.partition("=")
    code, colon, factory = text.rpartition(":")
    ways = [
        ("", text, ""),
        (name + equals, rest, ""),
        ("", code * code.endswith(".py"), colon + factory),
    ]
    for before, written, after in [*ways, ("hf:", text[3:] * text.startswith("hf:"), "")]:
        path = folder / os.path.expanduser(written.replace("\\", "/"))  # noqa: PTH111
        # Path's own tests raise on a long list of blocks.
        is_folder = (folders or before == "hf:") and os.path.isdir(path)  # noqa: PTH112
        if written and (is_folder or (before != "hf:" and os.path.isfile(path))):  # noqa: PTH113
            return before, path, after
    return text, None, ""
