"""The output folder: checked before measuring, and filled afterwards."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from effprobe.errors import UsageError
from effprobe.report import tables
from effprobe.results.records import Run
from effprobe.results.storage import RESULT_FILE, read_run, write_atomically

_SUMMARY = "summary.csv"
_PAGES = ("report.html", "report.md")


def check(folder: Path, experiments: Sequence[str], *, overwrite: bool) -> None:
    """Make sure that saving will work, and will replace nothing unasked."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except FileExistsError:
        raise UsageError(f"{folder} is a file. --out takes a folder.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    names = [RESULT_FILE, _SUMMARY, *_PAGES, *_plot_names(experiments)]
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise UsageError(
            f"{folder} already holds {taken[0]}. Choose another --out, or add --overwrite."
        )


def write(run: Run, folder: Path) -> None:
    stale = set(_earlier_plots(folder))
    for name, content in _files(run):
        write_atomically(folder / name, content)
        stale.discard(name)
    for name in stale:
        (folder / name).unlink(missing_ok=True)


def _files(run: Run) -> Iterator[tuple[str, bytes]]:
    # The raw times come first: everything else can be made from them.
    yield RESULT_FILE, run.model_dump_json().encode()
    yield _SUMMARY, tables.summary_frame(run).to_csv(index=False, float_format="%.6g").encode()
    from effprobe.report import figures, pages

    plots = figures.plots(run)
    for name, plot in plots.items():
        yield from zip(_plot_names([name]), (plot.png, plot.svg), strict=True)
    for name in _PAGES:
        yield name, pages.render(name, run, plots).encode()


def _plot_names(experiments: Sequence[str]) -> list[str]:
    return [f"{name}.{suffix}" for name in experiments for suffix in ("png", "svg")]


def _earlier_plots(folder: Path) -> list[str]:
    with contextlib.suppress(UsageError):
        return _plot_names([each.name for each in read_run(folder, Run).experiments])
    return []
