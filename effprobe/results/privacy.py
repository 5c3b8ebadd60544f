"""Keeps what identifies a person or a machine out of text that lands in a report."""

import os
import platform
import re
from os import PathLike
from pathlib import Path

_ROOT = r"(?:[A-Za-z]:|~|\.\.?)?[\\/]"
_QUOTED_FOLDERS = re.compile(rf"""(?<=["'(]){_ROOT}[^"'()\n]*[\\/]""")
# A folder's name may hold single spaces, as in "C:\Users\First Last\".
_FOLDERS = re.compile(rf"(?<![\w.]){_ROOT}+(?:(?:[^\s\\/:]+ )*[^\s\\/]+[\\/]+)+")


def shareable_path(path: str | PathLike[str]) -> str:
    """From the working folder if it lies below that, and otherwise by its last part."""
    whole = Path(os.path.normpath(Path.cwd() / Path(path).expanduser()))
    below = whole.relative_to(Path.cwd()).as_posix() if whole.is_relative_to(Path.cwd()) else ""
    return below if below and anonymous(below) == below else anonymous(whole.name)


def anonymous(text: str) -> str:
    """Cut every path down to its last part, and drop the names of the user and the host."""
    text = _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", text))
    for name in filter(None, (Path.home().name, platform.node())):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "...", text)
    return text
