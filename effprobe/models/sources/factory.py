"""Models from a function or class in the user's own code."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from effprobe.errors import EffprobeError, UsageError, described
from effprobe.options import suggestion

if TYPE_CHECKING:
    from effprobe.models.network import Network


def from_factory(home: str, name: str, classes: int | None) -> "Network":
    """`home` is a Python file or an importable module."""
    from effprobe.models.sources.live import from_object

    with _importable(home):
        module = import_code(home)
        factory: Any = module
        for part in name.split("."):
            if not hasattr(factory, part):
                hint = suggestion(part, (each for each in dir(factory) if each[0] != "_"))
                raise UsageError(f"{home} defines no {name}.{hint}")
            factory = getattr(factory, part)
        if ready := from_object(factory):
            return ready
        with _blamed_on(f"{home}:{name}"):
            made = factory(**{"num_classes": classes} if classes else {})
    model, *rest = made if isinstance(made, tuple | list) and made else (made,)
    network = from_object(model, rest[0] if len(rest) == 1 else tuple(rest) or None)
    if network is None:
        raise UsageError(
            f"{home}:{name} returned {type(model).__name__}. "
            "Return a torch.nn.Module, or a module and its inputs."
        )
    return network


def import_code(home: str) -> ModuleType:
    if not home.endswith(".py"):
        with _blamed_on(f"Importing {home}"):
            return importlib.import_module(home)
    path = Path(home).expanduser().resolve()
    if not path.is_file():
        raise UsageError(f"There is no file {home}.")
    # Under a name of its own: a `model.py` must not replace another module that is called so.
    spec = importlib.util.spec_from_file_location(f"_effprobe_user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _importable(home), _blamed_on(f"Importing {home}"):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _importable(home: str) -> Iterator[None]:
    """As for a script, the file's neighbours and the working folder can be imported."""
    beside = [str(Path(home).expanduser().resolve().parent)] if home.endswith(".py") else []
    folders = [*beside, str(Path.cwd())]
    sys.path[:0] = folders
    try:
        yield
    finally:
        for folder in folders:
            sys.path.remove(folder)


@contextmanager
def _blamed_on(culprit: str) -> Iterator[None]:
    try:
        yield
    except EffprobeError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{culprit} raised {described(error)} Fix it and try again.") from error
