"""A training run's checkpoint: whether the one in its folder is its own, and writing the next."""

from collections.abc import Mapping
from pathlib import Path

from effprobe.errors import NewerFormat, UsageError
from effprobe.models.checkpoint import Checkpoint
from effprobe.report.folder import PAGES, OutputFolder
from effprobe.report.manifest import CHECKPOINT
from effprobe.report.training import FILE_NAMES
from effprobe.training.batches import Batches
from effprobe.training.loop import Trainer
from effprobe.training.networks import Student


class Saving:
    def __init__(
        self,
        student: Student,
        batches: Batches,
        trainer: Trainer,
        identity: Mapping[str, object],
        command: str,
    ) -> None:
        """`identity` is all that decides the run, under the words that users know."""
        self.batches, self._student, self._trainer = batches, student, trainer
        self._identity, self._command = identity, command
        self.folder: OutputFolder

    def take_up(self, out: Path, reads: object, *, overwrite: bool) -> bool:
        """Claims the folder, and returns whether there was something in it to go on from."""
        names = [*FILE_NAMES, CHECKPOINT]
        self.folder = OutputFolder(out, names, overwrite=overwrite, reads=reads)
        earlier = self._unfinished()
        identity = earlier.training.get("identity", {}) if earlier else {}
        changed = [name for name, value in identity.items() if self._identity.get(name) != value]
        if earlier and identity and not changed:
            self.folder = OutputFolder(out, names, overwrite=True, reads=reads)
            self.folder.adopt(CHECKPOINT)
            self.folder.claimed()
            self._trainer.restore(earlier.state_dict, earlier.training)
            return True
        if earlier and changed and not overwrite:
            raise UsageError(
                f"{out} holds an unfinished run with another {changed[0]}. Choose another "
                f"--out, add --overwrite, or finish it with: {earlier.training.get('command')}"
            )
        self.folder.claimed()
        return False

    def save(self) -> None:
        """Every process must call it."""
        student, (mean, std) = self._student, self.batches.statistics
        state = self._trainer.state() | {"identity": self._identity, "command": self._command}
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
        self.folder.write([(CHECKPOINT, checkpoint.as_bytes())])

    def _unfinished(self) -> Checkpoint | None:
        path = self.folder.path / CHECKPOINT
        is_finished = all((self.folder.path / name).exists() for name in PAGES)
        if is_finished or not path.is_file() or self.folder.is_input(CHECKPOINT):
            return None
        try:
            return Checkpoint.read(path)
        except NewerFormat:
            raise
        except UsageError:  # then the folder says whose it is
            return None
