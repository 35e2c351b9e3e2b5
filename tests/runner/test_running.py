import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import simfl
from simfl.trace.columns import TABLES
from tests.runs import LOGISTIC, TIMING, assert_same_tables, assignments, command, run


@pytest.mark.slow
def test_default_learns_and_loses_deep_layers_sometimes():
    traces = [simfl.run("default", {"seed": seed, "ddpg.seed": 0, "evaluate_every": 100}) for seed in range(3)]
    assert min(trace.evaluations.accuracy.iloc[-1] for trace in traces) >= 0.80
    assert set(traces[0].updates.layers_decoded) == {0, 1, 2, 3}


def test_stored_tables_equal_those_in_memory_and_open_without_simfl(tmp_path):
    trace = run(LOGISTIC, out=tmp_path / "new" / "run")
    assert_same_tables(trace, run(LOGISTIC))
    for name, columns in TABLES.items():
        table = pd.read_parquet(tmp_path / "new" / "run" / f"{name}.parquet")
        declared = [name for name, column in columns.items() if name in table or not column.optional]
        assert list(table)[: len(declared)] == declared
        assert table.empty or table.equals(getattr(trace, name))


@pytest.mark.slow
def test_one_seed_gives_the_same_tables_in_processes_that_share_a_cold_cache(tmp_path):
    overrides = LOGISTIC | {"cpu.policy": "ddpg", "ddpg.steps": 60, "server.sampling": "weighted", "server.cohort": 6}
    processes = [
        subprocess.Popen(
            command("run", *assignments(overrides), "--out", tmp_path / hashing),
            env=os.environ | {"PYTHONHASHSEED": hashing, "SIMFL_CACHE": str(tmp_path / "cache")},
        )
        for hashing in "12"
    ]
    assert [process.wait() for process in processes] == [0, 0]
    for hashing in "12":
        assert_same_tables(simfl.load(tmp_path / hashing), run(overrides))

    entries = [entry for entry in (tmp_path / "cache").rglob("*") if entry.suffix in (".nbi", ".nbc", ".npz")]
    assert len(entries) > 3
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:50])
    again = command("run", *assignments(overrides), "--out", tmp_path / "3")
    subprocess.run(again, env=os.environ | {"SIMFL_CACHE": str(tmp_path / "cache")}, check=True)
    assert_same_tables(simfl.load(tmp_path / "3"), run(overrides))


@pytest.mark.slow
def test_a_run_needs_no_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"SIMFL_CACHE": str(tmp_path / "file" / "cache")}
    overrides = TIMING | {"cpu.policy": "ddpg", "ddpg.steps": 20, "radio.allocation": "equal"}
    subprocess.run(command("run", *assignments(overrides), "--out", tmp_path / "run"), env=environment, check=True)
    assert_same_tables(simfl.load(tmp_path / "run"), run(overrides))


def test_results_are_never_overwritten(tmp_path):
    first = run(TIMING, out=tmp_path)
    with pytest.raises(simfl.InputError, match="not empty"):
        run(TIMING, {"seed": 1}, out=tmp_path)
    with pytest.raises(simfl.InputError, match="is a file"):
        run(TIMING, out=tmp_path / "run.json")
    assert_same_tables(simfl.load(tmp_path), first)


def test_a_scenario_that_fails_at_once_leaves_its_folder_free(tmp_path):
    with pytest.raises(simfl.InputError):
        run(TIMING, {"cpu.policy": lambda cohort: None}, out=tmp_path)
    assert run(TIMING, out=tmp_path).complete


def test_a_folder_may_have_a_colon_in_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(TIMING, out="snr:11 é").complete


def test_a_notice_about_the_data_is_kept_with_the_run(tmp_path):
    np.savez(tmp_path / "wide.npz", x=np.random.default_rng(0).random((200, 40)), y=np.arange(200) % 2)
    overrides = {"data": {"source": tmp_path / "wide.npz", "samples_per_device": 8}, "cpu.policy": "max", "rounds": 1}
    with pytest.warns(simfl.Notice) as caught:
        trace = simfl.run("default", overrides, out=tmp_path / "run")
    assert trace.info["notices"] == [str(warning.message) for warning in caught]
