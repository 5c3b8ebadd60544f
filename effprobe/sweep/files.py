"""The local files that a piece of work needs: to tell when they change, and to send them along."""

import contextlib
import functools
import modulefinder
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effprobe.backends.cache import digest, file_digest
from effprobe.errors import UsageError
from effprobe.models.files import FileKind, kind_of
from effprobe.models.onnx_file import OnnxFile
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
    """Remembers what it found, for one run of a sweep."""

    def __init__(self) -> None:
        self.bundle: Callable[[str], Bundle | None] = functools.cache(_bundle)
        self._digest: Callable[[Path], str] = functools.cache(file_digest)

    def fingerprint(self, value: Any) -> object:
        """A file counts by its contents, so that a sweep can move."""
        if isinstance(value, list):
            return [self.fingerprint(each) for each in value]
        if not (bundle := self.bundle(str(value))):
            return value
        try:
            contents = [self._digest(bundle.root / name) for name in bundle.members]
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
        return digest(bundle.before, contents, bundle.after)


def _bundle(text: str) -> Bundle | None:
    before, file, after = file_in(text, Path.cwd())
    if file is None:
        module = re.fullmatch(r"([\w.]+):[\w.]+(\(\))?", text)
        own = _imported(Path.cwd(), lambda x: x.import_hook(module[1])) if module else []
        return Bundle(Path.cwd(), _below(Path.cwd(), own), text, "", "") if own else None
    members = [file]
    if file.is_dir():
        members = [each for each in file.rglob("*") if each.is_file()]
    elif file.suffix == ".py":
        members += _imported(file.parent, lambda finder: finder.run_script(str(file)))
    else:
        with contextlib.suppress(UsageError):  # a damaged model fails later, and alone
            members = OnnxFile.read(file).files if kind_of(file) is FileKind.ONNX else members
    return Bundle(file.parent, _below(file.parent, members), before, file.name, after)


def _imported(folder: Path, start: Callable[[Any], object]) -> list[Path]:
    """The user's code in that folder that it imports, found without running any."""
    finder: Any = modulefinder.ModuleFinder([str(folder)])
    with contextlib.suppress(ImportError, SyntaxError, AttributeError):
        start(finder)
    return [Path(each.__file__) for each in finder.modules.values() if each.__file__]


def _below(root: Path, files: list[Path]) -> tuple[str, ...]:
    return tuple(sorted({x.relative_to(root).as_posix() for x in files if x.is_relative_to(root)}))
