"""The local files that a unit needs: to tell when they change, and to send them along."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from effprobe.backends.cache import digest, file_digest
from effprobe.data.preprocessing import files_beside
from effprobe.errors import UsageError
from effprobe.models.builtin import catalog
from effprobe.models.files import FileKind, kind_of
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.user_code import FUNCTION
from effprobe.option_files import file_in


@dataclass(frozen=True)
class Bundle:
    """A file that a value names, with those that it needs. Its text is `before + main + after`."""

    root: Path
    members: tuple[str, ...]
    """Below the root."""
    before: str
    main: str
    """Empty for a module, which is imported from the working folder."""
    after: str

    def text_in(self, folder: str) -> str:
        return self.before + (self.main and f"{folder}/{self.main}") + self.after


class Files:
    """Remembers what it found, for one run."""

    def __init__(self) -> None:
        self.bundle: Callable[[str], Bundle | None] = functools.cache(_bundle)
        self._digest: Callable[[Path], str] = functools.cache(file_digest)
        self._packages: Callable[[], str] = functools.cache(_installed_packages)

    def fingerprint(self, value: Any) -> object:
        """A file counts by its contents, so that it can move."""
        if isinstance(value, list):
            return [self.fingerprint(each) for each in value]
        bundle, text = self.bundle(str(value)), str(value).strip()
        # Any installed package may have a part in what code builds.
        runs_code = text.lower().startswith("hf:") or (
            FUNCTION.fullmatch(text) and not catalog.find(text)
        )
        packages = self._packages() if runs_code else None
        if not bundle:
            return (value, packages) if packages else value
        try:
            contents = sorted(self._digest(bundle.root / name) for name in bundle.members)
            if (bundle.root / bundle.main).is_dir() and bundle.main:  # its folders are labels
                contents = [digest(x, self._digest(bundle.root / x)) for x in bundle.members]
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
        return digest(bundle.before, contents, bundle.after, packages)


def _installed_packages() -> str:
    return digest(sorted({f"{each.name} {each.version}" for each in distributions()}))


def _bundle(text: str) -> Bundle | None:
    here = Path.cwd()
    before, file, after = file_in(text, here, folders=Path(text[:1000]).is_absolute())
    if file is None:
        module = re.fullmatch(r"([\w.]+):[\w.]+(\(\))?", text)
        own = _with_their_needs([*_modules(here, module[1])], [here]) if module else []
        return Bundle(here, _below(here, own), text, "", "") if own else None
    file = Path(os.path.normpath(file))
    members = [file]
    if file.is_dir():
        members = [each for each in file.rglob("*") if each.is_file()]
    elif file.suffix == ".py":
        members = _with_their_needs(members, [file.parent, here])
    else:
        with contextlib.suppress(UsageError):  # a damaged model fails later, and alone
            if kind_of(file) is FileKind.ONNX:
                members = [*OnnxFile.read(file).files, *files_beside(file)]
    inside = all(each.is_relative_to(here) for each in (file, *members))
    root = here if inside else Path(os.path.commonpath([x.parent for x in (file, *members)]))
    return Bundle(root, _below(root, members), before, file.relative_to(root).as_posix(), after)


def _with_their_needs(code: list[Path], folders: Sequence[Path]) -> list[Path]:
    """What it imports from those folders, and the files that its strings name. None is run."""
    found = list(code)
    for file in found:  # which grows meanwhile
        with contextlib.suppress(SyntaxError, ValueError, OSError):
            nodes = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ()
            needs = (Path(os.path.normpath(x)) for n in nodes for x in _needs(n, file, folders))
            found += [each for each in dict.fromkeys(needs) if each not in found]
    return found


def _needs(node: ast.AST, file: Path, folders: Sequence[Path]) -> Iterator[Path]:
    match node:
        case ast.Import(names=names):
            yield from (x for home in folders for each in names for x in _modules(home, each.name))
        case ast.ImportFrom(module=module, names=names, level=level):
            for home in file.parents[level - 1 : level] if level else folders:
                for each in names:
                    yield from _modules(home, f"{module or ''}.{each.name}")
        case ast.Constant(value=str(text)):
            yield from filter(os.path.isfile, (home / text for home in (file.parent, *folders)))


def _modules(folder: Path, dotted: str) -> Iterator[Path]:
    """Those that importing it would run."""
    for part in dotted.split("."):
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part


def _below(root: Path, files: list[Path]) -> tuple[str, ...]:
    return tuple(
        sorted({each.relative_to(root).as_posix() for each in files if each.is_relative_to(root)})
    )
