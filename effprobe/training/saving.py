"""A training run's checkpoint: whether the one in its folder is its own, and writing the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from effprobe.errors import CannotRun, UsageError
from effprobe.models.checkpoint import Checkpoint
from effprobe.report import folder
from effprobe.report.training import CHECKPOINT, FILE_NAMES
from effprobe.training.batches import Batches
from effprobe.training.loop import Trainer
from effprobe.training.networks import Student


@dataclass(frozen=True)
class Saving:
    out: Path
    student: Student
    batches: Batches
    trainer: Trainer
    identity: Mapping[str, object]
    """All that decides the run, under the words that users know."""
    command: str

    def take_up(self, sources: Sequence[Path], *, overwrite: bool) -> bool:
        """Returns whether there was something to go on from. The run reads `sources`."""
        path = self.out / CHECKPOINT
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
        changed = [k for k, x in self.identity.items() if state.get("identity", {}).get(k) != x]
        finished = (self.out / folder.PAGES[-1]).exists()  # which is written last
        if earlier and not finished and not changed:
            folder.check(self.out, [], overwrite=True)
            self.trainer.restore(earlier.state_dict, state)
            return True
        if earlier and not finished and not overwrite:
            raise UsageError(
                f"{self.out} holds an unfinished run with another {changed[0]}. Choose another "
                f"--out, add --overwrite, or finish it with: {state['command']}"
            )
        folder.check(self.out, [*FILE_NAMES, CHECKPOINT], overwrite=overwrite)
        return False

    def save(self) -> None:
        """Every process must call it."""
        student, (mean, std) = self.student, self.batches.statistics
        state = self.trainer.state() | {"identity": self.identity, "command": self.command}
        if self.batches.rank:
            return
        checkpoint = Checkpoint(
            model=student.reference,
            classes=student.classes,
            size=student.size,
            class_names=self.batches.data.class_names,
            mean=mean,
            std=std,
            state_dict={k: x.cpu().contiguous() for k, x in student.module.state_dict().items()},
            training=state,
        )
        try:
            for stale in FILE_NAMES:  # they tell of the checkpoint that is being replaced
                (self.out / stale).unlink(missing_ok=True)
            checkpoint.write(self.out / CHECKPOINT)
        except OSError as error:
            raise CannotRun(f"Cannot write to {self.out}: {error.strerror}.") from None
