import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

import simfl
from simfl.cli import app
from simfl.cli.results import KINDS_HELP
from simfl.errors import InputError
from simfl.plots.gallery import PICTURES

SMALL = {"rounds": 3, "cpu.policy": "max", "model.kind": "logistic", "devices.count": 4, "training.epochs": 1}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    simfl.run("default", SMALL, out=folder / "run")
    variants = {"=1+1": {"server.aggregation": "sync"}, "$x_1$": {"server.aggregation": "async"}}
    study = SMALL | {"sweep": {"seed": [0, 1], "radio.snr_db": [8, 17.5]}, "variants": variants}
    simfl.sweep(study, out=folder / "sweep", workers=1)
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(stored, tmp_path, monkeypatch):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def call(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_plot_draws_three_pictures_and_replaces_none_unasked(tmp_path):
    call("plot run")
    plots = tmp_path / "run/plots"
    assert names(plots) == ["accuracy-energy.png", "accuracy-time.png", "timeline.png"]
    (plots / "timeline.png").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        call("plot run --kind energy --kind timeline")
    assert (plots / "timeline.png").read_text() == "mine"
    assert not (plots / "energy.png").exists()
    call("plot run --kind timeline --window 0.01: --devices 0-1,3 --force")
    assert (plots / "timeline.png").read_bytes().startswith(b"\x89PNG")


def test_every_kind_is_drawn_for_a_sweep_or_said_to_be_missing(tmp_path):
    output = call("plot sweep --kind all --format SVG --run 5 --out figures")
    assert names(tmp_path / "figures") == sorted(f"{name}.svg" for name in set(PICTURES) - {"fidelity", "entropy"})
    assert "nothing was recorded for fidelity, entropy" in output
    assert "$x_1$, seed = 0, radio.snr_db = 17.5" in output
    assert [name for name in PICTURES if f"{name}," not in KINDS_HELP] == []


def test_where_takes_numbers_and_names_as_typed():
    assert "2 runs at 1 point" in call("summary sweep --where radio.snr_db=8 --where variant==1+1")
    assert "4 runs at 2 points" in call("summary sweep --where server.aggregation=async")


def test_report_and_export(tmp_path):
    call("report run --target 0.3")
    assert "To reach 30.0%" in (tmp_path / "run/report.html").read_text("utf-8")
    call("export sweep --where seed=1")
    runs = pd.read_csv(tmp_path / "sweep/export/runs.csv")
    assert runs["variant"].tolist() == ["'=1+1", "'=1+1", "$x_1$", "$x_1$"]
    call("export run --format perfetto --out elsewhere")
    events = json.loads((tmp_path / "elsewhere/perfetto.json").read_text())["traceEvents"]
    assert sum(event["name"] == "compute" for event in events) == 3 * 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot nowhere", "does not exist"),
        ("plot run --kind timline", "Did you mean 'timeline'"),
        ("plot run --kind fidelity", "nothing was recorded for fidelity"),
        ("plot run --window 3", "START:END"),
        ("plot run --window nan:2", "a later end"),
        ("plot run --devices 3-1", "rising ranges"),
        ("plot run --devices 4", "0 to 3"),
        ("plot run --depth 2", r"\[1\]"),
        ("plot run --kind energy --window all", "--window has no effect on energy"),
        ("plot sweep --run 99", "no run has run = 99"),
        ("summary sweep --where snr_db=8", "Did you mean 'radio.snr_db'"),
        ("summary sweep --where seed", "KEY=VALUE"),
        ("report run --target 70", "between 0 and 1"),
        ("report run --out sweep", "is a folder"),
        ("export sweep --run 99", "no run has"),
        ("export sweep --format csv --run 1", "--where run=1"),
    ],
)
def test_bad_options_are_named_and_write_nothing(line, message, tmp_path):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        call(line)
    assert set(tmp_path.rglob("*")) == before
