import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from simfl import InputError, theory
from tests.runs import TIMING, run

ONE = {"devices.count": 1, "rounds": 1, "radio.fading": "none", "radio.bandwidth_hz": 1e6}
MEGABIT = {"model.parameters": 31_250, "model.layers": 1}


def upload_of(trace):
    return trace.spans.query("activity == 'upload'").iloc[0]


@pytest.mark.parametrize(
    "coding", [{"radio.threshold": 1}, {"radio.coding": "adaptive", "radio.time_weight": 1, "radio.snr_db": 0}]
)
def test_a_megabit_at_a_megabit_a_second_takes_a_second(coding):
    upload = upload_of(run(TIMING, ONE, MEGABIT, coding))
    assert (upload.end_s - upload.start_s, upload.energy_j) == pytest.approx((1, 0.1), rel=1e-12)


def test_noise_density_and_the_gain_from_half_the_band():
    budget = {"radio.path_gain": 3.98107e-14, "radio.power_w": 0.1}
    assert run(TIMING, ONE, budget).updates.snr_db[0] == pytest.approx(0, abs=1e-5)
    half = {"radio.allocation": lambda senders: 0.5}
    assert run(TIMING, ONE, budget, half).updates.snr_db[0] == pytest.approx(3.0103, abs=1e-4)
    fixed = {"radio.noise_w": 3.98107e-15}
    assert run(TIMING, ONE, budget, half, fixed).updates.snr_db[0] == pytest.approx(0, abs=1e-9)


def test_link_budget_from_distance():
    budget = {"radio.distance_m": 100, "radio.path_loss_db": 30, "radio.path_loss_exponent": 3}
    assert run(TIMING, ONE, budget).devices.mean_snr_db[0] == pytest.approx(20 - 30 - 60 + 174 - 60)


def test_a_share_sets_the_threshold_and_the_airtime_stays():
    updates = run(TIMING, {"devices.count": 2, "radio.allocation": lambda senders: [0.25, 0.75]}).updates
    assert updates.groupby("device").threshold.mean().tolist() == pytest.approx([2**2 - 1, 2 ** (2 / 3) - 1])
    by_airtime = run(TIMING, ONE, {"radio.airtime_s": 384 / 2e6}).updates
    assert by_airtime.threshold[0] == pytest.approx(3)


@pytest.mark.parametrize(
    ("weight", "cap_w", "limit_s"), [(0.5, 100, 100), (0.5, 0.05, 100), (0.01, 100, 0.9), (0, 1, 3)]
)
def test_adaptive_airtime_is_the_constrained_minimum(weight, cap_w, limit_s):
    def power(airtime):
        return 1e-8 / 1e-7 * (2 ** (1 / airtime) - 1)

    radio = {"coding": "adaptive", "path_gain": 1e-7, "noise_w": 1e-8, "power_w": cap_w, "time_weight": weight}
    upload = upload_of(run(TIMING, ONE, MEGABIT, {"radio": radio | {"max_airtime_s": limit_s}}))
    bounds = (1 / np.log2(1 + cap_w / 0.1), limit_s)
    best = minimize_scalar(lambda t: t * (weight + (1 - weight) * power(t)), bounds=bounds, options={"xatol": 1e-9}).x
    assert (upload.end_s - upload.start_s, upload.energy_j) == pytest.approx((best, best * power(best)), rel=1e-5)


def test_a_sender_that_cannot_finish_in_time_stays_silent():
    radio = {"radio.coding": "adaptive", "radio.snr_db": 0, "radio.max_airtime_s": 0.999}
    update = run(TIMING, ONE, MEGABIT, radio).updates.iloc[0]
    assert (update.outcome, update.bits, update.energy_j) == ("outage", 0, update.compute_energy_j)


@pytest.mark.parametrize(
    ("radio", "expected"),
    [
        ({}, [0.66649, 0.59774, 0.52665]),
        ({"power_split": [0.8909, 0.0989, 0.0102], "snr_db": 17}, [0.97480, 0.79856, 0.14140]),
        ({"coding": "single"}, [theory.single_coding_probability(3, 11)] * 3),
        ({"fading": "rician", "rician_k": 2}, None),
        ({"doppler_hz": 30}, [0.66649, 0.59774, 0.52665]),
        ({"snr_db": {"uniform": [5, 20]}, "allocation": "optimal"}, None),
    ],
)
def test_decoding_rates_match_theory(radio, expected):
    updates = run(TIMING, {"rounds": 800, "radio": {"snr_db": 11, "allocation": "equal"} | radio}).updates
    chances = updates.filter(like="decode_probability").mean().to_numpy()
    rates = [(updates.layers_decoded >= layer).mean() for layer in (1, 2, 3)]
    assert rates == pytest.approx(chances, abs=4 * 0.5 / len(updates) ** 0.5)
    assert expected is None or chances == pytest.approx(expected, abs=1e-5)


def test_a_split_that_the_airtime_makes_hopeless_is_refused():
    with pytest.raises(InputError, match="layer 1 can never decode"):
        run(TIMING, {"radio.power_split": [0.6, 0.3, 0.1], "radio.airtime_s": 0.03})
