"""Imports the user's own code, so that code from different folders shares no module."""

import importlib
import importlib.util
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from effprobe.errors import EffprobeError, UsageError, described
from effprobe.options import suggestion

if TYPE_CHECKING:
    from effprobe.models.git import Checkout

FUNCTION = re.compile(r"(.+\.py|[\w.]+):([^\W\d][\w.]*)(?:\(\))?")
"""A file or a module, and a name in it."""

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


@dataclass
class _Imports:
    """What the code in one folder has added to `sys.path` and to `sys.modules`."""

    path: list[str]
    modules: dict[str, ModuleType] = field(default_factory=dict)
    earlier_path: list[str] | None = None
    """Set while its folders are on the path."""
    earlier_modules: set[str] = field(default_factory=set)
    wrote_bytecode: bool = True

    def show(self) -> None:
        sys.modules.update(self.modules)

    def hide(self) -> None:
        self.leave_path()
        for name in self.modules:
            sys.modules.pop(name, None)

    def join_path(self) -> None:
        if self.earlier_path is None:
            self.earlier_path, self.earlier_modules = list(sys.path), set(sys.modules)
            sys.path[:0] = self.path
            if _LibrariesFirst not in sys.meta_path:
                sys.meta_path.insert(sys.meta_path.index(PathFinder), _LibrariesFirst)
            # Nothing is written beside a user's model, not even __pycache__.
            self.wrote_bytecode, sys.dont_write_bytecode = not sys.dont_write_bytecode, True

    def leave_path(self) -> None:
        if self.earlier_path is None:
            return
        self.note_modules()
        added = [x for x in sys.path if x in self.path or x not in self.earlier_path]
        self.path = [x for x in dict.fromkeys(added) if not x.startswith(_INSTALLED)]
        sys.path[:] = [*self.earlier_path, *(x for x in added if x.startswith(_INSTALLED))]
        self.earlier_path, sys.dont_write_bytecode = None, not self.wrote_bytecode

    def note_modules(self) -> None:
        names = sys.modules.keys() - self.earlier_modules
        self.modules |= {name: sys.modules[name] for name in names if _own_file(sys.modules[name])}


class _LibrariesFirst:
    """A library's own import must not run a file that merely lies beside the user's code."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path or not _shown or _shown.earlier_path is None:
            return None
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        importer = next((file for file in files if "importlib" not in file), __file__)
        if importer == __file__ or not importer.startswith(_INSTALLED):
            return None
        return PathFinder.find_spec(name, [x for x in sys.path if x.startswith(_INSTALLED)])


_BY_FOLDERS: dict[tuple[str, ...], _Imports] = {}
_shown: _Imports | None = None


@dataclass(frozen=True)
class UserCode:
    home: str
    """A Python file or an importable module."""
    checkout: "Checkout | None" = None
    """The commit to take the repository's files from, in place of the working tree."""

    def activate(self) -> None:
        """Make its modules the ones that an import finds, until other code is activated."""
        global _shown
        own = self._imports()
        if own is not _shown:
            if _shown:
                _shown.hide()
            own.show()
            _shown = own
        own.join_path()

    @contextmanager
    def running(self) -> Iterator[None]:
        """As for a script, the file's neighbours and the working folder can be imported."""
        own = self._imports()
        was_on_path = own.earlier_path is not None
        self.activate()
        try:
            with chdir(self._moved(Path.cwd())):
                yield
        finally:
            own.note_modules()
            if not was_on_path:
                own.leave_path()
        if self.checkout:
            self.checkout.require_own(filter(None, map(_own_file, own.modules.values())))

    def module(self) -> ModuleType:
        if not self.home.endswith(".py"):
            with self.running(), blamed_on(f"Importing {self.home}"):
                return importlib.import_module(self.home)
        path = self._file()
        if not path.is_file():
            raise UsageError(f"There is no file {self.home}.")
        # Under a name of its own: a `model.py` must not replace another module that is called so.
        spec = importlib.util.spec_from_file_location(f"_effprobe_user_{path.stem}", path)
        assert spec is not None and spec.loader is not None
        with self.running(), blamed_on(f"Importing {self.home}"):
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        return module

    def attribute(self, name: str) -> Any:
        found: Any = self.module()
        for part in name.split("."):
            if not hasattr(found, part):
                hint = suggestion(part, (each for each in dir(found) if each[0] != "_"))
                raise UsageError(f"{self.home} defines no {name}.{hint}")
            found = getattr(found, part)
        return found

    def _imports(self) -> _Imports:
        folders = [self._moved(Path.cwd())]
        if self.home.endswith(".py"):
            folders.insert(0, self._file().parent)
        if self.checkout:
            folders += self.checkout.import_folders()
        key = tuple(dict.fromkeys(map(str, folders)))
        return _BY_FOLDERS.setdefault(key, _Imports(list(key)))

    def _file(self) -> Path:
        return self._moved(Path(self.home).expanduser().resolve())

    def _moved(self, path: Path) -> Path:
        return self.checkout.place_of(path) if self.checkout else path


def user_function(option: str, text: str) -> Any:
    """The function that `file.py:function` names."""
    match = FUNCTION.fullmatch(text)
    found = UserCode(match[1]).attribute(match[2]) if match else None
    if not callable(found):
        raise UsageError(f"{option} takes a function, as in file.py:function, not {text!r}.")
    return found


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except EffprobeError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{culprit} raised {described(error)} Fix it and try again.") from error


def _own_file(module: ModuleType) -> Path | None:
    """None for an installed module, and for a compiled one, which cannot be loaded twice."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return None
    # The folders of a namespace package follow `sys.path`, so its first ones are asked for.
    folders = getattr(spec.submodule_search_locations, "_path", ())
    place = spec.origin if spec.has_location else next(iter(folders), None)
    if not place or place.startswith(_INSTALLED) or place.endswith(tuple(EXTENSION_SUFFIXES)):
        return None
    return Path(place)
