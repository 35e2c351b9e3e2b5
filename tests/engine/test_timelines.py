"""Timelines worked by hand."""

import time

import numpy as np
import pytest
from scipy import stats

from simfl.models.dense import DenseNetwork
from tests.runs import LOGISTIC, TIMING, run

# At 1 GHz the jobs take 1 s and 1.5 s, at 0.1 W. A layer of 4000 bits takes 1 s on 4000 Hz at threshold 1.
# With this split, layer 1 needs an SNR of 1/0.6 and layer 2 of 5, so device 1 (3 dB) gets only the first through.
PAIR = {
    "rounds": 1,
    "model": {"kind": "none", "layers": 2, "parameters": 250},
    "cpu.policy": "max",
    "data.samples_per_device": 100,
    "devices": {"count": 2, "cycles_per_sample": [1e6, 1.5e6], "max_frequency_hz": 1e9},
    "radio": {"bandwidth_hz": 8000, "fading": "none", "snr_db": [20, 3], "power_w": 0.2},
    "radio.airtime_s": 1,
    "radio.power_split": [0.8, 0.2],
    "radio.allocation": "equal",
    "server": {"decoders": 1, "decode_time_s": 0.4},
}


def assert_spans(trace, expected):
    columns = ["device", "activity", "layer", "start_s", "end_s", "energy_j", "result"]
    found = trace.spans.sort_values(["device", "start_s"], kind="stable")[columns].to_numpy().tolist()
    assert found == [pytest.approx(list(row)) for row in expected]


def test_two_devices_share_the_band_and_queue_for_the_decoder():
    trace = run(PAIR, {"server.aggregation": "semi-async"})
    assert_spans(
        trace,
        [
            (0, "compute", 0, 0.0, 1.0, 0.1, "done"),
            (0, "upload", 0, 1.0, 2.0, 0.2, "done"),
            (0, "decode", 1, 2.0, 2.4, 0, "done"),
            (0, "decode", 2, 2.4, 2.8, 0, "done"),
            (1, "compute", 0, 0.0, 1.5, 0.15, "done"),
            (1, "upload", 0, 1.5, 2.5, 0.2, "done"),
            (1, "queue", 0, 2.5, 2.8, 0, "done"),
            (1, "decode", 1, 2.8, 3.2, 0, "done"),
            (1, "decode", 2, 3.2, 3.6, 0, "failed"),
        ],
    )
    columns = ["outcome", "layers_decoded", "staleness", "latency_s", "energy_j", "bits", "bandwidth_hz"]
    assert trace.updates[columns].to_numpy().tolist() == [
        pytest.approx(["delivered", 2, 0, 2.8, 0.3, 8000, 4000]),
        pytest.approx(["partial", 1, 1, 3.6, 0.35, 8000, 4000]),
    ]
    assert trace.merges.time_s.tolist() == pytest.approx([2.8, 3.6])
    assert run(PAIR, {"server.aggregation": "sync"}).merges[["time_s", "updates"]].to_numpy().tolist() == [
        pytest.approx([3.6, 2])
    ]


def test_turn_taking_with_a_download_and_idle_power():
    # Half the airtime on the whole band keeps the threshold and halves the SNR, so device 1 loses both layers.
    turns = {
        "radio.airtime_s": 0.5,
        "radio.access": "tdma",
        "radio.downlink_bps": [8000, 20_000],
        "radio.download_power_w": 0.04,
    }
    assert_spans(
        run(PAIR, turns, {"devices.idle_power_w": 0.01, "server.decoders": 2}, {"server": {"decode_time_s": 0.4}}),
        [
            (0, "download", 0, 0.0, 1.0, 0.05, "done"),
            (0, "compute", 0, 1.0, 2.0, 0.11, "done"),
            (0, "wait", 0, 2.0, 2.4, 0.004, "done"),
            (0, "upload", 0, 2.4, 2.9, 0.105, "done"),
            (0, "decode", 1, 2.9, 3.3, 0.004, "done"),
            (0, "decode", 2, 3.3, 3.7, 0.004, "done"),
            (1, "download", 0, 0.0, 0.4, 0.02, "done"),
            (1, "compute", 0, 0.4, 1.9, 0.165, "done"),
            (1, "upload", 0, 1.9, 2.4, 0.105, "done"),
            (1, "decode", 1, 2.4, 2.8, 0.004, "failed"),
            (1, "idle", 0, 2.8, 3.7, 0.009, "done"),
        ],
    )


@pytest.mark.parametrize(
    ("deadline_s", "outcomes", "energy_j"),
    [(2.5, ["delivered", "partial"], 0.35), (2.0, ["delivered", "late"], 0.25), (1.2, ["late", "late"], 0.12)],
)
def test_ending_at_the_deadline_is_in_time_and_a_late_job_still_costs(deadline_s, outcomes, energy_j):
    updates = run(PAIR, {"server.deadline_s": deadline_s, "rounds": 50}).updates.sort_values("update")
    assert updates.outcome.tolist() == outcomes * 50
    assert updates.query("device == 1").energy_j.to_numpy() == pytest.approx(energy_j)


def test_a_deadline_takes_a_job_out_of_the_queue_for_the_band():
    slow = {"radio.access": "tdma", "radio.airtime_s": 3, "server.deadline_s": 2, "rounds": 2}
    spans = run(PAIR, slow).spans.query("device == 1")
    assert spans[["activity", "end_s", "result"]].to_numpy().tolist()[1::2] == [["wait", 2, "cut"], ["wait", 4, "cut"]]


def test_async_redispatches_at_once_and_counts_staleness_from_the_download():
    quick = {"server": {"aggregation": "async", "decode_time_s": 0}, "rounds": 3}
    updates = run(PAIR, quick).updates
    assert updates[["device", "start_s", "end_s", "staleness", "outcome"]].to_numpy().tolist() == [
        [0, 0, 2, 0, "delivered"],
        [1, 0, 2.5, 1, "partial"],
        [0, 2, 4, 1, "delivered"],
        [1, 2.5, 5, 1, "partial"],
        [0, 4, 6, 1, "delivered"],
        [1, 5, 7.5, 1, "partial"],
        [0, 6, 7.5, 1, "unfinished"],
    ]
    buffered = run(PAIR, quick, {"server": quick["server"] | {"aggregation": "buffered", "buffer": 2}})
    assert buffered.merges.time_s.tolist() == [2.5, 5, 7.5]


@pytest.mark.parametrize(
    "alike",
    [{"devices.cycles_per_sample": 1e6}, {"cpu.policy": lambda cohort: cohort.cycles / (cohort.cycles / 2e9).max()}],
    ids=["exactly", "to rounding"],
)
def test_of_devices_that_end_together_each_is_as_likely_to_be_last(alike):
    clean = {"devices.cycles_per_sample": {"uniform": [5e5, 1e6]}, "radio.snr_db": 30, "radio.fading": "none"}
    updates = run(TIMING, clean, alike, {"rounds": 400, "radio.allocation": "equal"}).updates
    assert stats.chisquare(np.bincount(updates.groupby("round").device.last(), minlength=10)).pvalue > 0.001


def test_idle_power_is_drawn_also_while_computing_slowly():
    trace = run(TIMING, {"devices.idle_power_w": 0.1, "devices.battery_j": 10, "cpu.policy": "greedy", "rounds": 1000})
    assert trace.runs.ending[0] == "no-devices" and 90 < trace.runs.time_s[0] <= 100


def test_a_device_that_cannot_finish_sends_the_steps_that_it_could_take():
    # Ten steps of 0.1 s and 0.15 s, and an upload of 1 s: by 2.1 s device 1 has time for seven.
    late = {"server.deadline_s": 2.1, "server.partial_work": True, "training.steps": 10, "training.batch_size": 100}
    updates = run(PAIR, late).updates.sort_values("device")
    assert updates[["steps", "compute_s", "outcome"]].to_numpy().tolist() == [
        pytest.approx([10, 1.0, "delivered"]),
        pytest.approx([7, 1.05, "partial"]),
    ]


@pytest.mark.parametrize("rule", ["sync", "semi-async", "async"])
def test_one_device_in_flight_is_never_stale(rule):
    assert run(TIMING, {"server.cohort": 1, "server.aggregation": rule, "rounds": 40}).updates.staleness.max() == 0


def test_a_model_twice_as_costly_takes_twice_as_long():
    cheap, dear = (run(TIMING, {"model.operations_per_sample": count, "rounds": 1}) for count in (1e4, 2e4))
    assert dear.updates.compute_s.sum() == pytest.approx(2 * cheap.updates.compute_s.sum())


def test_wall_time_does_not_leak_into_simulated_time(monkeypatch):
    plain, train = run(LOGISTIC, {"rounds": 1}), DenseNetwork.train
    monkeypatch.setattr(DenseNetwork, "train", lambda *arguments: time.sleep(0.01) or train(*arguments))
    assert run(LOGISTIC, {"rounds": 1}).spans.equals(plain.spans)


def test_a_qpu_charges_circuits_times_shots_times_time_per_shot():
    qpu = {"qpu": {"shot_time_s": 1e-6, "shots": 100, "power_w": 3}, "model.distillation": "none"}
    ring = {"model.layout": "ring", "cpu.policy": "max", "rounds": 1, "training.epochs": 2}
    spans = run(qpu, ring).spans.query("activity == 'qpu'")
    seconds = (33 + 65 + 97) * 256 * 100 * 1e-6
    assert (spans.end_s - spans.start_s).tolist() == pytest.approx([seconds] * 10)
    assert spans.energy_j.tolist() == pytest.approx([3 * seconds] * 10)
