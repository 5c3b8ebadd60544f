"""How fast a neural network really is on your hardware, and why."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from effprobe.cost.custom import register_formula
    from effprobe.errors import CannotRun, EffprobeError, NotSaved, UsageError
    from effprobe.report.comparison import Comparison
    from effprobe.report.count import Count
    from effprobe.report.history import History
    from effprobe.report.loading import load
    from effprobe.report.profile import Profile
    from effprobe.report.result import Interrupted, Result
    from effprobe.report.search import Search
    from effprobe.report.side_by_side import SideBySide
    from effprobe.report.sweep import Sweep
    from effprobe.report.training import Training
    from effprobe.report.vetting import Vetting
    from effprobe.sweep.running import run
    from effprobe.verbs.blockswap import blockswap
    from effprobe.verbs.compare import compare
    from effprobe.verbs.count import count
    from effprobe.verbs.doctor import doctor
    from effprobe.verbs.guidelines import guidelines
    from effprobe.verbs.profile import profile
    from effprobe.verbs.report import report
    from effprobe.verbs.train import train
    from effprobe.verbs.vet import assert_fit, vet

__all__ = [
    "CannotRun",
    "Comparison",
    "Count",
    "EffprobeError",
    "History",
    "Interrupted",
    "NotSaved",
    "Profile",
    "Result",
    "Search",
    "SideBySide",
    "Sweep",
    "Training",
    "UsageError",
    "Vetting",
    "assert_fit",
    "blockswap",
    "compare",
    "count",
    "doctor",
    "guidelines",
    "load",
    "profile",
    "register_formula",
    "report",
    "run",
    "train",
    "vet",
]

# Names load on first use, so that `import effprobe` and `--help` are instant.
_HOMES = {
    "CannotRun": "errors",
    "EffprobeError": "errors",
    "UsageError": "errors",
    "NotSaved": "errors",
    "Interrupted": "report.result",
    "Result": "report.result",
    "Count": "report.count",
    "load": "report.loading",
    "register_formula": "cost.custom",
    "Comparison": "report.comparison",
    "SideBySide": "report.side_by_side",
    "History": "report.history",
    "Profile": "report.profile",
    "Search": "report.search",
    "Training": "report.training",
    "blockswap": "verbs.blockswap",
    "train": "verbs.train",
    "Vetting": "report.vetting",
    "vet": "verbs.vet",
    "assert_fit": "verbs.vet",
    "Sweep": "report.sweep",
    "run": "sweep.running",
    "profile": "verbs.profile",
    "compare": "verbs.compare",
    "report": "verbs.report",
    "count": "verbs.count",
    "doctor": "verbs.doctor",
    "guidelines": "verbs.guidelines",
}

# A subpackage binds its name here when first imported, which would hide the verb of that name.
for _verb in ("blockswap", "guidelines", "report", "vet"):
    importlib.import_module(f"effprobe.{_verb}")
    del globals()[_verb]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'effprobe' has no attribute {name!r}")
    return getattr(importlib.import_module(f"effprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
