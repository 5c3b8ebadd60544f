"""`effprobe count`"""

from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.console import output_on_stderr
from effprobe.cli.showing import show
from effprobe.options import whole_number

_COUNTING = "Counting"


def _list_models(asked: bool) -> None:
    if asked:
        from effprobe.models.builtin.catalog import NAMES

        print("\n".join(NAMES))
        raise typer.Exit


Model = Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_FORMS)]
List = Annotated[
    bool,
    typer.Option("--list", callback=_list_models, is_eager=True, help="List the built-in models."),
]
Batch = Annotated[
    int | None, options.option(help="Default: the input's, or 1.", metavar="N", panel=options.MODEL)
]
Depth = Annotated[
    int, options.option(help="Levels of the module tree to show.", metavar="N", panel=_COUNTING)
]
Fvcore = Annotated[
    bool, options.option("--fvcore", help="Explain fvcore's figure too.", panel=_COUNTING)
]
Formulas = Annotated[
    str | None,
    options.option(help="Code that registers formulas.", metavar="FILE.py", panel=_COUNTING),
]
Seed = Annotated[int, options.option(help="For weights and inputs.", metavar="N", panel=_COUNTING)]


def count(
    model: Model,
    list_models: List = False,
    input: options.Input = None,
    batch: Batch = None,
    classes: options.Classes = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    depth: Depth = 1,
    fvcore: Fvcore = False,
    formulas: Formulas = None,
    seed: Seed = 0,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Count a model's parameters, FLOPs and memory access. Nothing is timed."""
    keywords = options.as_keywords(locals(), "list_models", "depth", "formulas")
    whole_number("--depth", depth, 0, 1000)
    with output_on_stderr():
        if formulas:
            from effprobe.models.user_code import UserCode

            UserCode(formulas).module()
        result = effprobe.count(**keywords)
    show(result, out, as_json=json, depth=depth)
