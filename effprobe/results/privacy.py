"""Keeps secrets, and what identifies a person or a machine, out of text that lands in a report."""

import os
import platform
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from urllib.parse import quote, quote_plus

_HIDDEN = "..."

_SECRET_VARIABLE = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASS(W|PHRASE|$)|_PWD$|KEY(?![A-Z])|CREDENTIAL|AUTH(?!OR)|COOKIE|WEBHOOK",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 6
# Whatever its variable is called, a long run of letters and digits is no word.
_RANDOM_VALUE = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w+=-]*[A-Za-z0-9]{16}[\w+=-]*")
_SECRET_FORMS = re.compile(
    r"""
    \b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-)[\w-]{20,}
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    | \beyJ[\w-]{8,}\.[\w.-]+
    | (?<=://)[^\s/]+(?=@)
    | (?P<label>\b(?:Bearer|Basic)\ )(?=[\w.~+/=-]*[0-9=])[\w.~+/=-]{8,}
    | (?P<query>[?&][\w-]*(?i:token|sig|signature|key|secret|credential|password|auth)=)[^\s&'"]+
    | (?P<password>(?i:passw(?:or)?d)['"]?\ ?[=:]\ ?['"]?)[^\s'",;]+
    | (?P<key>(?i:token|secret|api[_-]?key|access[_-]?key)['"]?\ ?[=:]\ ?['"]?)[\w.~+/=-]{8,}
    """,
    re.VERBOSE,
)

_URL = re.compile(r"""(\b(?!file:)[a-z][a-z0-9+]{1,15}://[^\s'"<>]+)""")
_ROOT = r"(?:file:/*|[A-Za-z]:|~\w*|\.\.?)?[\\/]"
_LAST = r"(?P<last>[\w.-]*)"
_QUOTED_PATH = re.compile(rf"""(?<=["'])(?P<folders>{_ROOT}(?:[^"'\n]*[\\/])?){_LAST}""")
_PATH = re.compile(rf"(?<![\w.])(?P<folders>{_ROOT}+(?:[^\s\\/]+[\\/]+)+){_LAST}")
# A folder's name may hold spaces, but so does the sentence between two paths.
_SPACED_FOLDERS = re.compile(rf"(?<![\w.]){_ROOT}+(?:(?:[^\s\\/:]+ )*[^\s\\/]+[\\/]+)+")
_IN_A_SENTENCE = re.compile(r"(?: [^ /]+){3}|\.\w+ | (?:is|has|and|or|to|in|of|not|the|for|at)\b")
# As in /layer1/layer1.0/conv1/Conv and its /layer1/layer1.0/conv1/Conv_output_0.
_OPERATOR = re.compile(r"[A-Z]\w*\.?")
_HOMES = ("home", "Users")
_LIKE_A_FILE = re.compile(r"^~|[\\/](?:home|Users)[\\/]|\.[a-z]\w*$")

_MODEL = re.compile(
    r"((?<![\w.-])(?:(?:hf|timm|torchvision):[\w./-]+|[\w.-]+\.(?:onnx|pt2?|pth|safetensors)\b))"
)
# They identify no one, and are everyday words in error messages.
_COMMON_NAMES = {"root", "user", "admin", "runner", "app", "localhost"}


def shareable_path(path: str | PathLike[str], *, is_model: bool = False) -> str:
    """From the working folder if it lies below that, and otherwise by its last part.

    A model keeps its own name, whatever the user is called.
    """
    whole = Path(os.path.normpath(Path.cwd() / Path(path).expanduser()))
    name = whole.name if is_model and whole != Path.home() else anonymous(whole.name)
    if whole == Path.cwd():
        return "."
    if not whole.is_relative_to(Path.cwd()):
        return name
    folders = whole.parent.relative_to(Path.cwd())
    is_private = _without_names(folders.as_posix()) != folders.as_posix()
    below = name if is_private else (folders / name).as_posix()
    # Without its dot, it could be taken for an option, or for a word such as "random".
    needs_dot = below.startswith("-") or (os.fspath(path).startswith("./") and below.isalpha())
    return f"./{below}" if needs_dot else below


def anonymous(text: str) -> str:
    """For text from anywhere, such as an exception's. URLs and models' names stay as they are."""
    parts = _URL.split(_without_secrets(text))
    for place in range(0, len(parts), 2):
        words = _MODEL.split(_without_folders(parts[place]))
        words[::2] = map(_without_names, words[::2])
        parts[place] = "".join(words)
    for place in range(1, len(parts), 2):
        scheme, _, rest = parts[place].partition("://")
        host, slash, below = rest.partition("/")
        parts[place] = f"{scheme}://{_without(_host_names(), host)}{slash}{below}"
    return "".join(parts)


def shareable_name(name: str) -> str:
    """A model's own name, which loses its folders if it is a path."""
    text = _without_secrets(name)
    is_path = _LIKE_A_FILE.search(name) or os.path.lexists(name) or str(Path.home()) in name
    return _without_folders(text) if is_path else text


def _without_secrets(text: str) -> str:
    for secret in sorted(_secrets_in(text), key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return _SECRET_FORMS.sub(lambda x: (x[x.lastgroup] if x.lastgroup else "") + _HIDDEN, text)


def _secrets_in(text: str) -> Iterator[str]:
    for variable, raw in os.environ.items():
        value = raw.strip()
        if len(value) < _SHORTEST_SECRET:
            continue
        if _SECRET_VARIABLE.search(variable) or (value in text and _RANDOM_VALUE.fullmatch(value)):
            encoded = os.fsencode(value)
            yield from (value, quote(encoded, safe=""), quote_plus(encoded))


def _without_folders(text: str) -> str:
    def cut(path: re.Match[str]) -> str:
        return path[0] if _is_node_name(path["folders"], path["last"]) else path["last"]

    return _PATH.sub(cut, _SPACED_FOLDERS.sub(_joined, _QUOTED_PATH.sub(cut, text)))


def _joined(found: re.Match[str]) -> str:
    """Takes the spaces out of the part that is a folder, or reads like one."""
    text = found[0]
    for end in reversed([slash.end() for slash in re.finditer(r"[\\/]", text)]):
        folder = text[:end]
        if " " not in folder:
            break
        is_real = os.path.isdir(os.path.expanduser(folder))  # noqa: PTH111, PTH112
        if is_real or "/" not in folder or not _IN_A_SENTENCE.search(folder):
            return folder.replace(" ", "") + text[end:]
    return text


def _is_node_name(folders: str, last: str) -> bool:
    first = folders.split("/")[1:3]
    if not (folders.startswith("/") and _OPERATOR.fullmatch(last)) or first[0] in _HOMES:
        return False
    return not os.path.isdir("/" + "/".join(first)) or not first[0]  # noqa: PTH112


def _without_names(text: str) -> str:
    accounts = (os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "USERNAME"))
    return _without({Path.home().name, *accounts, *_host_names()}, text)


def _host_names() -> set[str]:
    return {platform.node(), platform.node().partition(".")[0]}


def _without(names: set[str], text: str) -> str:
    for name in sorted(names - _COMMON_NAMES - {""}, key=len, reverse=True):
        # Between anything but letters, as in torchinductor_NAME.
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W\d_])", _HIDDEN, text, flags=re.I)
    return text
