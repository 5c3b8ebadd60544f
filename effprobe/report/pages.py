"""The HTML and Markdown reports, from one set of contents and a template each."""

import base64
import html
import re
from pathlib import PurePath

import jinja2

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


def framed(page: str) -> str:
    """For a notebook, whose own styles the page must not change."""
    size = "width:100%;height:42rem;border:0"
    return f'<iframe srcdoc="{html.escape(page)}" style="{size}"></iframe>'
