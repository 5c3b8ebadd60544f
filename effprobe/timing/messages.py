"""What passes between the user's process, the supervisor and the workers."""

from dataclasses import dataclass
from enum import Enum, auto

from effprobe.results.records import Failure

NO_STEP = -1


@dataclass(frozen=True)
class Job:
    """Run `task` on every item. Both stay pickled in the supervisor, which must run nothing."""

    task: bytes
    items: list[bytes]
    shares: list[list[int]]
    """For each worker, the indices of its items."""
    keep_going: bool
    """Otherwise the first loss ends the job."""
    timeout_s: float


@dataclass(frozen=True)
class Lost:
    """A worker failed on an item, at the step that its task last announced."""

    step: int
    failure: Failure


class Signal(Enum):
    """What a worker tells the supervisor, besides results and failures."""

    WANTS_TURN = auto()
    TURN_DONE = auto()
    ITEM_DONE = auto()
