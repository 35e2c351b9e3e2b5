import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simfl
from simfl.data.named_sets import SHIPPED_FILE
from tests.runs import LOGISTIC, TIMING, run

NET = """
from torch import nn

def net(width=4):
    return nn.Sequential(nn.Embedding(900, width), nn.Flatten(), nn.BatchNorm1d(3 * width), nn.Linear(3 * width, 2))
"""


def last_accuracies(trace):
    return trace.evaluations.groupby("depth").accuracy.last().to_dict()


def accuracies(model, samples, labels):
    return {depth: pytest.approx(np.mean(model.predict(samples, depth) == labels)) for depth in model.depths}


def digits(classes=(0, 1, 2, 3)):
    with np.load(SHIPPED_FILE) as arrays:
        kept = np.isin(arrays["y_test"], classes)
        return arrays["x_test"][kept].reshape(-1, 4, 4), arrays["y_test"][kept]


@pytest.fixture
def tables(tmp_path):
    rng = np.random.default_rng(0)
    sick = rng.random(500) < 0.4
    frame = pd.DataFrame(rng.normal(100 + 20 * sick[:, None], 30, (500, 6))).add_prefix("dose ")
    frame["ward"] = np.where(rng.random(500) < 0.2 + 0.5 * sick, "east", "west")
    frame = frame.mask(rng.random(frame.shape) < 0.05).assign(fever=sick ^ (rng.random(500) < 0.3))
    frame["label"] = np.where(sick, "sick", "well")
    frame[:300].to_csv(tmp_path / "train.csv", index=False)
    frame[300:].replace("west", "north").to_csv(tmp_path / "test.csv", index=False)
    return {"source": tmp_path / "train.csv", "test_source": tmp_path / "test.csv", "samples_per_device": 30}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"data.scaling": "standard", "data.components": 3, "data.classes": ["well", "sick"]},
        {"model.kind": "mlp", "model.hidden": [8], "model.widths": [0.5, 1]},
        # Eight amplitudes hold fewer than the nine features, so the circuit reduces them itself.
        {"model.kind": "esqnn", "model.qubits": 3},
    ],
)
def test_a_stored_model_scores_what_its_trace_says_without_its_source(tables, tmp_path, keys):
    test = pd.read_csv(tables["test_source"])
    run(LOGISTIC, {"data": tables}, keys, out=tmp_path / "run")
    for file in tmp_path.glob("*.csv"):
        file.unlink()
    trace = simfl.load(tmp_path / "run")
    model = trace.model()
    assert last_accuracies(trace) == accuracies(model, test.iloc[:, ::-1], test.label)
    assert last_accuracies(trace) == accuracies(model, test.drop(columns="label").to_numpy(), test.label)
    with pytest.raises(simfl.InputError, match="no column 'ward'"):
        model.predict(test.drop(columns="ward"))


@pytest.mark.parametrize("kind", ["esqnn", "qnn"])
def test_a_circuit_in_memory_gives_the_labels_of_the_source_at_each_depth(kind):
    trace = run(LOGISTIC, {"model.kind": kind, "data.classes": [7, 1, 4]})
    assert last_accuracies(trace) == accuracies(trace.model(), *digits([7, 1, 4]))


def test_a_run_of_format_1_is_fitted_again():
    trace = simfl.load(Path(__file__).parents[2] / "traces" / "sample-v1")
    assert last_accuracies(trace) == accuracies(trace.model(), *digits())
    trace.evaluations.loc[:, "accuracy"] = 0.01
    with pytest.warns(simfl.Notice, match=r"recorded 1\.0%"):
        trace.model()


def test_a_torch_module_on_tokens_from_a_file_and_as_an_object(tmp_path):
    torch = pytest.importorskip("torch")
    tokens = np.random.default_rng(0).choice([3, 400, 899], (400, 3))
    labels = np.where(tokens[:, 0] == 400, "yes", "no")
    np.savez(tmp_path / "t.npz", x_train=tokens[:300], y_train=labels[:300], x_test=tokens[300:], y_test=labels[300:])
    (file := tmp_path / "net.py").write_text(NET)
    keys = LOGISTIC | {"data": {"source": tmp_path / "t.npz", "samples_per_device": 30}}
    trace = run(keys, {"model.kind": {"use": f"{file}:net", "width": 2}})
    model = trace.model()
    assert last_accuracies(trace) == accuracies(model, tokens[300:], labels[300:])
    logits = model.export()(torch.tensor(tokens)).detach().numpy()
    np.testing.assert_allclose(logits, model.logits(tokens), atol=1e-5)
    file.write_text(NET + "# edited")
    with pytest.raises(simfl.InputError, match="has changed since the run"):
        trace.model()
    np.testing.assert_array_equal(
        trace.model(plugins={"model.kind": f"{file}:net"}).logits(tokens), model.logits(tokens)
    )

    def linear():
        return torch.nn.Linear(3, 2)

    trace = run(keys, {"model.kind": linear})
    assert last_accuracies(trace) == accuracies(trace.model(), tokens[300:], labels[300:])
    copy = pickle.loads(pickle.dumps(trace))
    with pytest.raises(simfl.InputError, match="pass it again"):
        copy.model()
    assert last_accuracies(trace) == accuracies(copy.model(plugins={"model.kind": linear}), tokens[300:], labels[300:])
    with pytest.raises(simfl.InputError, match="stored 8 parameters"):
        copy.model(plugins={"model.kind": torch.nn.Linear(3, 2, bias=False)})


def test_samples_that_are_not_as_in_the_source_are_refused():
    model, (images, _) = run(LOGISTIC, {"cpu.policy": lambda cohort: 1e9}).model(), digits()
    for samples, cause in (
        (images / 255, "scales them itself"),
        (images[0], "in each row"),
        (images.reshape(-1, 2, 8), "in each row"),
        (images * np.nan, "not finite"),
        ([], "at least one row"),
    ):
        with pytest.raises(simfl.InputError, match=cause):
            model.predict(samples)
    with pytest.raises(simfl.InputError, match="depth = 2"):
        model.predict(images, 2)
    with pytest.raises(simfl.InputError, match="only kept time"):
        run(TIMING).model()
