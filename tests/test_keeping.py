import _thread
from pathlib import Path

import pytest

import effprobe
from effprobe.backends.cache import cache_folder
from effprobe.report import figures
from effprobe.verbs.keeping import keep


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFPROBE_CACHE", str(tmp_path / "cache"))
    whole = effprobe.load(Path(__file__).parents[1] / "reports/guidelines-cpu")
    return whole.model_copy(update={"experiments": whole.experiments[-1:]})


def test_a_stopped_run_never_replaces_an_earlier_result(result, tmp_path):
    (tmp_path / "result.json").write_text("earlier")
    with pytest.raises(effprobe.Interrupted) as stopped:
        keep(result, tmp_path, overwrite=True, stopped_by=KeyboardInterrupt())
    assert (tmp_path / "result.json").read_text() == "earlier"
    assert effprobe.load(stopped.value.folder) == result


def test_a_folder_that_went_bad_during_the_run_loses_nothing(result, tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(effprobe.UsageError, match="instead"):
        keep(result, tmp_path / "out", overwrite=False, stopped_by=None)
    (spare,) = (cache_folder() / "results").iterdir()
    assert effprobe.load(spare) == result


def test_ctrl_c_while_saving_still_completes_the_files(result, tmp_path, monkeypatch):
    plots = figures.plots
    monkeypatch.setattr(figures, "plots", lambda run: _thread.interrupt_main() or plots(run))
    with pytest.raises(effprobe.Interrupted):
        keep(result, tmp_path / "out", overwrite=False, stopped_by=None)
    assert (tmp_path / "out/report.md").exists()
