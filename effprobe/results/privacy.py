"""Keeps what identifies a person or a machine out of text that lands in a report."""

import re
from pathlib import Path

_QUOTED_FOLDERS = re.compile(r"""(?<=["'(])(?:[A-Za-z]:|~)?[\\/][^"'()\n]*[\\/]""")
# A folder's name may hold single spaces, as in "C:\Users\First Last\".
_FOLDERS = re.compile(r"""(?<![\w.])(?:[A-Za-z]:|~)?[\\/]+(?:(?:[^\s\\/:]+ )*[^\s\\/]+[\\/]+)+""")


def without_folders(text: str) -> str:
    """Cut every absolute path down to its last part."""
    home = Path.home()
    if home.name:  # as a path's last part, the home folder would be the user's name
        text = re.sub(re.escape(str(home)) + r"(?![\w.-])", "~", text)
    return _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", text))
