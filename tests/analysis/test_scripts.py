"""The scripts in analysis/, on the sample run."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import simfl

ROOT = Path(__file__).parents[2]


@pytest.fixture
def sample():
    return simfl.load(ROOT / "traces/sample-v1")


@pytest.fixture
def printed(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "analysis" / script), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


def test_energy_by_device_adds_up_to_the_runs_total(printed, sample):
    total = sum(float(row[-3]) for row in printed("energy_by_device.py")[2:])
    assert total == pytest.approx(sample.runs["energy_j"].item(), rel=1e-3)


def test_decoding_by_snr_counts_every_upload(printed, sample):
    uploads = (sample.spans["activity"].eq("decode") & sample.spans["layer"].eq(1)).sum()
    assert int(printed("decoding_by_snr.py")[-1][-1]) == uploads


def test_slowest_round_draws_the_round_that_it_names(printed, sample, tmp_path):
    pyplot.switch_backend("agg")
    rows = printed("slowest_round.py", ROOT / "traces/sample-v1", tmp_path / "round.png")
    assert int(rows[0][1]) == sample.updates["round"][sample.updates["latency_s"].idxmax()]
    assert (tmp_path / "round.png").read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")


def test_redraw_calls_each_study_and_names_those_that_were_refused(tmp_path):
    studies = tmp_path / "analysis/studies"
    studies.mkdir(parents=True)
    script = shutil.copy(ROOT / "analysis/redraw.py", studies.parent)
    (studies / "shared.py").write_text("NAME = 'drawn'")
    (studies / "absent.py").write_text("import simfl\ndef main(): raise simfl.InputError('no data')")
    (studies / "sound.py").write_text("import shared\ndef main(): open(shared.NAME, 'w').close()")

    def redraw(*names):
        return subprocess.run([sys.executable, script, *names], capture_output=True, text=True)

    assert "Did you mean 'sound'" in redraw("sond").stderr
    assert not (tmp_path / "drawn").exists()
    result = redraw()
    assert (result.returncode, result.stderr.splitlines()) == (1, ["no data", "Not redrawn: absent"])
    assert (tmp_path / "drawn").exists()
