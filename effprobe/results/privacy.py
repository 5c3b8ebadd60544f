"""Keeps what identifies a person or a machine out of text that lands in a report."""

import re

_QUOTED_FOLDERS = re.compile(r"""(?<=["'(])(?:[A-Za-z]:|~)?[\\/][^"'()\n]*[\\/]""")
# A folder's name may hold single spaces, as in "C:\Users\First Last\".
_FOLDERS = re.compile(r"""(?<![\w.])(?:[A-Za-z]:|~)?[\\/]+(?:(?:[^\s\\/:]+ )*[^\s\\/]+[\\/]+)+""")


def without_folders(text: str) -> str:
    """Cut every absolute path down to its last part."""
    return _FOLDERS.sub("", _QUOTED_FOLDERS.sub("", text))
