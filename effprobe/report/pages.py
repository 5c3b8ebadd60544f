"""The HTML and Markdown reports, from one set of contents and a template each."""

import base64
import re
from collections.abc import Mapping

import jinja2

from effprobe.report import tables
from effprobe.report.figures import Plot
from effprobe.results.records import Run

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


def render(name: str, run: Run, plots: Mapping[str, Plot]) -> str:
    """`name` is that of the file, such as `report.html`."""
    return _TEMPLATES.get_template(f"{name}.j2").render(
        run=run,
        plots=plots,
        headline=tables.headline(run),
        warnings=tables.warnings(run),
        facts=tables.run_facts(run),
        tables={each.name: tables.experiment_tables(run, each) for each in run.experiments},
    )
