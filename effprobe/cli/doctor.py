"""`effprobe doctor`"""

import effprobe
from effprobe.cli import options
from effprobe.cli.console import summary_console
from effprobe.errors import CannotRun


def doctor(json: options.Json = False, verbose: options.Verbose = False) -> None:
    """Show what works here, and how noisy this machine is."""
    from effprobe.report.terminal import show_checkup

    checkup = effprobe.doctor()
    if json:
        print(checkup.model_dump_json())
    else:
        show_checkup(checkup, summary_console())
    if all(check.problem for check in checkup.checks):
        raise CannotRun("No backend works here.")
