"""Decides whether the checkpoint in the output folder is this run's own, to go on from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from effprobe.errors import UsageError
from effprobe.models.checkpoint import Checkpoint
from effprobe.report import folder
from effprobe.report.training import CHECKPOINT, FILE_NAMES


def earlier_part(
    out: Path,
    identity: Mapping[str, object],
    steps: int,
    sources: Sequence[Path],
    *,
    overwrite: bool,
) -> Checkpoint | None:
    """`identity` has all that decides the run, under the words that users know."""
    path = out / CHECKPOINT
    if path.exists() and any(path.samefile(each) for each in sources):
        raise UsageError(
            f"This run would replace {path}, which it starts from. Choose another --out."
        )
    try:
        earlier = Checkpoint.read(path) if path.exists() else None
    except UsageError:
        if not overwrite:
            raise
        earlier = None
    state = earlier.training if earlier else {}
    changed = [name for name, x in identity.items() if state.get("identity", {}).get(name) != x]
    written = all((out / name).exists() for name in FILE_NAMES)
    if earlier and not changed and (state["step"] < steps or not written):
        folder.check(out, [], overwrite=True)
        return earlier
    if earlier and not written and not overwrite:
        raise UsageError(
            f"{out} holds an unfinished run with another {changed[0]}. Repeat its command to "
            f"finish it, or choose another --out, or add --overwrite. It was: {state['command']}"
        )
    folder.check(out, [*FILE_NAMES, CHECKPOINT], overwrite=overwrite)
    return None
