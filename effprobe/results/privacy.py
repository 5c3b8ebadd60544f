"""Keeps what identifies a person or a machine out of text that lands in a report."""

import platform
import re
from pathlib import Path

_ROOT = r"(?:[A-Za-z]:|~|\.\.?)?[\\/]"
_QUOTED_FOLDERS = re.compile(rf"""(?<=["'(]){_ROOT}[^"'()\n]*[\\/]""")
# A folder's name may hold single spaces, as in "C:\Users\First Last\".
_FOLDERS = re.compile(rf"(?<![\w.]){_ROOT}+(?:(?:[^\s\\/:]+ )*[^\s\\/]+[\\/]+)+")


def anonymous(text: str) -> str:
    """Cut every path down to its last part, and drop the names of the user and the host."""
    text = _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", text))
    for name in filter(None, (Path.home().name, platform.node())):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "...", text)
    return text
