import errno
import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest

import simfl
from simfl.models.dense import DenseNetwork
from simfl.runner import stored_run
from tests.runs import LOGISTIC, RULES, TIMING, assert_same_tables, assignments, run

STATEFUL = LOGISTIC | {
    "rounds": 12,
    "devices.count": 14,
    "devices.cycles_per_sample": 5e6,
    "devices.cycle_variation": 0.4,
    "devices.idle_power_w": 0.01,
    "devices.mean_online_s": 5,
    "devices.mean_offline_s": 1,
    "cpu.policy": "random",
    "server.optimizer": "adam",
}


@pytest.fixture
def part_each_round(monkeypatch):
    monkeypatch.setattr(stored_run, "PART_BYTES", 1)


def interrupted(folder, round_, *layers):
    def stop(stage, done, total):
        if stage == "rounds" and done == round_:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(*layers, out=folder, progress=stop)


@pytest.mark.parametrize("upload", [{"compressor": "esgd"}, {"compressor": "sign-mask", "reference": "ideal"}])
@pytest.mark.parametrize("rule", RULES)
def test_resuming_gives_the_unbroken_tables_without_training_again(
    rule, upload, tmp_path, part_each_round, monkeypatch
):
    layers = (STATEFUL, {"server.aggregation": rule, "upload": upload})
    whole = run(*layers)
    interrupted(tmp_path, 8, *layers)
    partial = simfl.load(tmp_path)
    assert not partial.complete and partial.runs.rounds[0] == 7
    assert partial.updates.equals(whole.updates[: len(partial.updates)])
    calls, evaluate = [], DenseNetwork.evaluate
    monkeypatch.setattr(DenseNetwork, "evaluate", lambda *arguments: calls.append(1) or evaluate(*arguments))
    assert_same_tables(simfl.resume(tmp_path), whole)
    assert len(calls) == 5 and not (tmp_path / "parts").exists()


def test_plug_ins_with_state_of_their_own_resume_too(tmp_path, part_each_round):
    class Fading:
        scale = 1.0

        def __call__(self, change, context):
            self.scale *= 0.99
            return change * self.scale

    interrupted(tmp_path, 4, STATEFUL, {"upload.compressor": Fading})
    with pytest.raises(simfl.InputError, match="was the Python object"):
        simfl.resume(tmp_path)
    with pytest.raises(simfl.InputError, match="resuming cannot change it"):
        simfl.resume(tmp_path, {"upload.compressor": Fading, "rounds": 20})
    whole = run(STATEFUL, {"upload.compressor": Fading})
    assert_same_tables(simfl.resume(tmp_path, {"upload.compressor": Fading}), whole)


@pytest.mark.parametrize("base", [TIMING, LOGISTIC])
def test_a_run_whose_replay_differs_starts_again_and_keeps_the_old_part(base, tmp_path, part_each_round):
    unseeded = {"cpu.policy": lambda cohort: random.uniform(1e9, 2e9)}
    interrupted(tmp_path, 4, base, unseeded)
    before = simfl.load(tmp_path)
    with pytest.warns(simfl.Notice, match="started again, as replaying it gave other rows"):
        trace = simfl.resume(tmp_path, unseeded)
    assert trace.complete and len(trace.updates) == 50 and "stopped-1" in trace.info["notices"][-1]
    assert_same_tables(simfl.load(tmp_path / "stopped-1"), before)


def test_an_edited_input_or_a_damaged_checkpoint_is_refused(tmp_path, part_each_round):
    (file := tmp_path / "mine.py").write_text("def policy(cohort):\n    return 1e9\n")
    interrupted(tmp_path / "run", 4, LOGISTIC, {"cpu.policy": f"{file}:policy"})
    [checkpoint] = tmp_path.glob("run/parts/*checkpoint.npz")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-40])
    with pytest.raises(simfl.InputError, match=r"checkpoint.npz is damaged"):
        simfl.resume(tmp_path / "run")
    file.write_text("def policy(cohort):\n    return 2e9\n")
    with pytest.raises(simfl.InputError, match=r"mine.py has changed"):
        simfl.resume(tmp_path / "run")


@pytest.mark.parametrize("failing_write", range(0, 40, 3))
def test_a_full_disk_at_any_write_loses_nothing(failing_write, tmp_path, part_each_round, monkeypatch):
    writes, sync = iter(range(1000)), os.fsync

    def fsync(descriptor):
        if next(writes) > failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", fsync)
        run(LOGISTIC, out=tmp_path)
    assert not simfl.load(tmp_path).complete
    assert_same_tables(simfl.resume(tmp_path), run(LOGISTIC))


# The command, with frequent parts. It stalls at a given round, so that it cannot end before it is stopped.
STALLING = """
import sys, time, simfl.cli
from simfl.runner import stored_run
last_round, after_round = int(sys.argv.pop()), stored_run.StoredRun._after_round
def stalling(self):
    after_round(self)
    time.sleep(100 * (self._run.rounds == last_round))
stored_run.PART_BYTES, stored_run.StoredRun._after_round = 30_000, stalling
simfl.cli.main()
"""


def parts_in(folder):
    return json.loads((folder / "run.json").read_text())["parts"] if (folder / "run.json").exists() else -1


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_processes_killed_at_random_moments(rule, tmp_path):
    overrides = STATEFUL | {"rounds": 70, "server.aggregation": rule, "upload.compressor": "top-k"}
    arguments, moments = ["run", *assignments(overrides), "--out", tmp_path], random.Random(rule)
    for stop, last_round in ((signal.SIGKILL, "30"), (signal.SIGINT, "60")):
        seen = max(parts_in(tmp_path), 0)
        stalling = [sys.executable, "-c", STALLING, *arguments, last_round]
        with subprocess.Popen(stalling, stderr=subprocess.PIPE) as process:
            while parts_in(tmp_path) <= seen:
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            try:
                with pytest.raises(simfl.InputError, match="in use by another simfl process"):
                    simfl.resume(tmp_path)
            finally:
                process.send_signal(signal.SIGCONT)
            time.sleep(moments.uniform(0, 0.1))
            process.send_signal(stop)
            message = process.communicate()[1].decode()
        assert not simfl.load(tmp_path).complete
        arguments = ["run", "--resume", tmp_path]
    assert process.returncode == 130 and "--resume" in message and "Traceback" not in message
    assert_same_tables(simfl.resume(tmp_path), run(overrides))
