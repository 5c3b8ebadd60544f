"""The HTML and Markdown reports, from one set of contents and a template each."""

import base64
import html
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING

import jinja2

from effprobe.report import tables
from effprobe.results.records import Run

if TYPE_CHECKING:
    from effprobe.report.figures import Plot

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("effprobe.report"),
    autoescape=jinja2.select_autoescape(["html.j2"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["base64"] = lambda data: base64.b64encode(data).decode()
_TEMPLATES.filters["md"] = lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", str(text))


def render(name: str, verb: str, **contents: object) -> str:
    """`name` is that of the file, such as `report.html`."""
    return _TEMPLATES.get_template(f"{verb}{PurePath(name).suffix}.j2").render(contents)


def render_run(name: str, run: Run, plots: Mapping[str, "Plot"]) -> str:
    return render(
        name,
        "guidelines",
        run=run,
        plots=plots,
        headline=tables.headline(run),
        warnings=tables.warnings(run),
        facts=tables.run_facts(run),
        tables={each.name: tables.experiment_tables(run, each) for each in run.experiments},
    )


def framed(page: str) -> str:
    """For a notebook, whose own styles the page must not change."""
    size = "width:100%;height:42rem;border:0"
    return f'<iframe srcdoc="{html.escape(page)}" style="{size}"></iframe>'
