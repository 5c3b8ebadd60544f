import os
import shutil

# With a process on each core, threads that spin while they wait would take turns with each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

import fashion
import pytest
import torch
from hypothesis import settings

from effprobe.data.image_sets import read_data

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EFFPROBE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("EFFPROBE_LOCK", str(tmp_path_factory.mktemp("lock") / "timing"))
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def all_images():
    return read_data(fashion.folder())


@pytest.fixture(scope="session")
def images(all_images, tmp_path_factory):
    """A folder with enough of them to learn from in seconds."""
    return fashion.write_idx(all_images, tmp_path_factory.mktemp("data") / "fashion", 1024, 500)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
