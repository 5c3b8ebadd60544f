"""Finds what is wrong with an entry before anything is measured, and names the key."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from effprobe.backends.targets import Request
from effprobe.errors import UsageError
from effprobe.models import git
from effprobe.models.reference import resolve, weights_word
from effprobe.options import listed
from effprobe.sweep.entries import VERBS, Entry
from effprobe.sweep.files import Files
from effprobe.verbs.starting import rehearsal


def check(entry: Entry, files: Files) -> None:
    named = {key: listed(entry.options.get(key)) for key in ("baseline", "original")}
    for key, models in {"models": entry.models * (entry.verb != "guidelines"), **named}.items():
        with _blaming(f"{entry.place}: {key}"):
            for model in map(str, models):
                if key == "models" or not model.startswith(git.PREFIX):
                    _check_model(model, files)
    for file in filter(None, listed(entry.options.get("weights"))):
        if not (weights_word(file) or Path(str(file)).is_file()):
            raise UsageError(f"{entry.place}: weights: There is no file {file}.")
    with _blaming(entry.place), rehearsal():
        VERBS[entry.verb](*entry.models, **entry.options)


def check_cores(entry: Entry, cores: int) -> None:
    with _blaming(entry.place):
        Request.of(entry.options).require_cores(cores)


def _check_model(model: str, files: Files) -> None:
    library = getattr(resolve(model), "library", None)
    code = model.rpartition(":")[0]
    if code.endswith(".py") and not files.bundle(model):
        raise UsageError(f"There is no file {code}.")
    if library in ("torchvision", "timm"):
        from effprobe.models.sources.zoos import known_name

        known_name(library, model.partition(":")[2].strip())


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """An option is spelt as its key."""
    try:
        yield
    except UsageError as error:
        message = re.sub(r"(?<!effprobe count )(?<!\S)--(?=[a-z])", "", str(error))
        raise UsageError(f"{place}: {message}") from None
