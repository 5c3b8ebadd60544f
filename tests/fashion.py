"""Real labelled images: Fashion-MNIST, by Zalando Research, under the MIT licence."""

import gzip
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from effprobe.data.image_sets import read_data

_PACKAGE = "dataset-fashion-mnist"
_INSTALLED = Path("/usr/share/datasets/fashion-mnist")


def folder():
    """Debian's package where there is one, unpacked without root, and else the makers' files."""
    kept = Path(platformdirs.user_cache_dir("effprobe-tests", ensure_exists=True))
    unpacked, downloaded = kept / _INSTALLED.relative_to("/"), kept / "FashionMNIST/raw"
    with filelock.FileLock(kept / "lock"):
        for place in (_INSTALLED, unpacked, downloaded):
            if len(list(place.glob("*.gz"))) == 4:
                return place
        if shutil.which("apt-get") and _unpack_package(kept):
            return unpacked
        read_data(kept, download="fashion-mnist")
    return downloaded


def _unpack_package(into):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "partial").mkdir()
        apt = [
            "apt-get",
            "-qq",
            "-o",
            f"Dir::State::lists={scratch}",
            "-o",
            f"Dir::Cache={scratch}",
        ]
        subprocess.run([*apt, "update"], cwd=scratch)
        subprocess.run([*apt, "download", _PACKAGE], cwd=scratch)
        packages = list(Path(scratch).glob("*.deb"))
        return packages and subprocess.run(["dpkg-deb", "-x", packages[0], into]).returncode == 0


def write_idx(data, into, train, test, packed=False):
    """The first images of each split."""
    into.mkdir(parents=True, exist_ok=True)
    for name, split, count in (("train", data.train, train), ("t10k", data.test, test)):
        parts = {"images": split.images[:count, ..., 0], "labels": split.labels[:count]}
        for kind, values in parts.items():
            header = struct.pack(f">3sB{values.ndim}I", b"\0\0\x08", values.ndim, *values.shape)
            content = header + values.astype(np.uint8).tobytes()
            path = into / f"{name}-{kind}-idx{values.ndim}-ubyte{'.gz' * packed}"
            path.write_bytes(gzip.compress(content) if packed else content)
    return into
