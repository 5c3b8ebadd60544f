"""A model's files as they are at a commit. The user's own checkout and index are only read."""

import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from effprobe.errors import UsageError

PREFIX = "git:"


@dataclass(frozen=True)
class Checkout:
    ref: str
    repository: Path
    copy: Path

    @classmethod
    def of(cls, ref: str, inside: Path, copy: Path) -> "Checkout":
        """It holds no file until `fetch` is called. `inside` is any folder of the repository."""
        top = _git(inside, "rev-parse", "--show-toplevel")
        if top.returncode:
            raise UsageError(f"--baseline git:{ref} needs the model to be in a git repository.")
        checkout = cls(ref, Path(os.fsdecode(top.stdout.rstrip(b"\n"))), copy)
        commit = _git(inside, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if commit.returncode:
            raise UsageError(
                f"The repository has no commit or branch called {ref!r}. "
                "A shallow clone must fetch it first, and may know it as origin/NAME."
            )
        checkout.place_of(Path.cwd()).mkdir(parents=True, exist_ok=True)
        copy.mkdir(exist_ok=True)
        checkout._run("read-tree", commit.stdout.decode().strip())
        return checkout

    def fetch(self, folder: Path) -> None:
        """Write out all that is below a folder of the repository."""
        names = self._run("--literal-pathspecs", "ls-files", "-z", "--", str(folder))
        prefix = f"--prefix={self.copy}/"
        self._run("checkout-index", "--force", prefix, "-z", "--stdin", given=names)

    def place_of(self, path: Path) -> Path:
        """What lies outside the repository stays where it is."""
        if not self._holds(path):
            return path
        return self.copy / path.relative_to(self.repository)

    def import_folders(self) -> list[Path]:
        """An editable install would lead to the working tree, so these come before it."""
        on_path = [Path(x) for x in sys.path if self._holds(Path(x)) and "site-packages" not in x]
        return [self.place_of(x) for x in (*on_path, self.repository, self.repository / "src")]

    def require_own(self, imported: Iterable[Path]) -> None:
        for file in imported:
            if file.is_file() and self._holds(file):
                raise UsageError(
                    f"git:{self.ref} imports {file.relative_to(self.repository)} from the working "
                    "tree. Check that commit out into another folder, and name the model there."
                )

    def _holds(self, path: Path) -> bool:
        return path.is_relative_to(self.repository) and not path.is_relative_to(self.copy)

    def _run(self, *words: str, given: bytes = b"") -> bytes:
        index = {"GIT_INDEX_FILE": f"{self.copy}.index"}
        done = _git(self.repository, *words, given=given, environment=index)
        if done.returncode:
            raise UsageError(f"Cannot read git:{self.ref}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout


def current_commit(folder: Path) -> str | None:
    """With a plus if files have changed since."""
    try:
        head = _git(folder, "rev-parse", "--short", "HEAD")
    except UsageError:
        return None
    if head.returncode:
        return None
    # A repository's own settings can name programs that git would run to look at its files.
    filters = _git(folder, "config", "--name-only", "--get-regexp", r"^filter\.").stdout
    settings = ["core.fsmonitor", *os.fsdecode(filters).splitlines()]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    unset = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, name in enumerate(settings, first):
        unset |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": ""}
    status = ("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty")
    changes = _git(folder, "--no-optional-locks", *status, environment=unset)
    return head.stdout.decode().strip() + ("+" if changes.stdout else "")


def _git(
    folder: Path, *words: str, given: bytes = b"", environment: dict[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", "-C", folder, *words],
            input=given,
            capture_output=True,
            env={**os.environ, **(environment or {})},
        )
    except FileNotFoundError:
        raise UsageError("--baseline git:REF needs git. Install it.") from None
