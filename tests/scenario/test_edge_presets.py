from pathlib import Path

import pytest

import simfl
from simfl.scenario import read_scenario

pytestmark = pytest.mark.filterwarnings("error::simfl.errors.Notice")


def test_the_tuned_preset_keeps_the_cell_the_data_and_the_model():
    paper, tuned = (read_scenario(name).flat() for name in ("semi-async", "semi-async-tuned"))
    fixed = [name for name in paper if name.startswith(("data.", "model.", "devices.", "radio."))]
    assert [name for name in fixed if paper[name] != tuned[name]] == ["radio.allocation"]


def test_jobs_have_the_papers_size():
    trace = simfl.run("semi-async", {"data.source": "mnist-4x4", "cpu.policy": "optimal", "rounds": 3})
    assert (trace.devices["samples"] == 600).all()
    assert trace.updates["cycles"].between(0.4e9, 1.92e9).all()
    assert trace.devices["mean_snr_db"].to_numpy() == pytest.approx(30)  # 0.1 W × 1e-4 / 1e-8 W.


def test_the_tuned_preset_reaches_its_target(outside_data):
    outside_data("mnist")
    evaluations = simfl.run("semi-async-tuned", {"stop_accuracy": 0.895, "rounds": 150}).evaluations
    assert evaluations["accuracy"].iloc[-1] >= 0.895


def test_the_torch_example_learns():
    pytest.importorskip("torch")
    example = Path(__file__).parents[2] / "models/torch_cnn.toml"
    assert simfl.run(example, {"rounds": 8}).evaluations["accuracy"].iloc[-1] > 0.3  # Chance is 0.1.
