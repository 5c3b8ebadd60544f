"""What passes between the user's process and the supervisor of the workers."""

from dataclasses import dataclass

from effprobe.results.records import Failure

NO_STEP = -1


@dataclass(frozen=True)
class Job:
    """Run `task` on every item. Both stay pickled in the supervisor, which must run nothing."""

    task: bytes
    items: list[bytes]
    processes: int
    timeout_s: float


@dataclass(frozen=True)
class Lost:
    """A worker failed on an item, at the step that its task last announced."""

    step: int
    failure: Failure
