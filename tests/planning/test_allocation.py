import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from simfl import theory
from tests.runs import TIMING, run

GAINS = np.array([0.2, 0.5, 1, 2, 4]) * 1e-4
ADAPTIVE = TIMING | {
    "rounds": 1,
    "model.parameters": 3125,
    "radio.coding": "adaptive",
    "radio.fading": "none",
    "radio.bandwidth_hz": 1e6,
}


def uploads(*layers):
    """Each device's share, airtime and radio energy."""
    trace = run(*layers)
    sent = trace.spans.query("activity == 'upload'").sort_values("device")
    shares = trace.updates.sort_values("device").bandwidth_hz / trace.runs["radio.bandwidth_hz"][0]
    return shares.to_numpy(), (sent.end_s - sent.start_s).to_numpy(), sent.energy_j.to_numpy()


@pytest.mark.parametrize(
    ("noise", "expected", "optimal_j", "equal_j"),
    [
        ({"radio.noise_w": 1e-8}, [0.35501, 0.23588, 0.17545, 0.13231, 0.10135], 2.83541e-4, 3.62437e-4),
        ({"radio.noise_dbm_per_hz": -50}, [0.36252, 0.23728, 0.17401, 0.12908, 0.09710], 69.9244, 72.4874),
    ],
)
def test_reference_allocations(noise, expected, optimal_j, equal_j):
    case = {"devices.count": 5, "radio": {"path_gain": GAINS, "power_w": 1e6, "time_weight": 0, "max_airtime_s": 1}}
    shares, airtimes, energies = uploads(ADAPTIVE, case, noise)
    assert shares == pytest.approx(expected, abs=6e-6)
    assert airtimes == pytest.approx(1)
    assert energies.sum() == pytest.approx(optimal_j, rel=2e-6)
    assert uploads(ADAPTIVE, case, noise, {"radio.allocation": "equal"})[2].sum() == pytest.approx(equal_j, rel=2e-6)


def random_case(seed):
    """Caps so close to what the time limit needs that both constraints bind for some devices."""
    rng = np.random.default_rng(seed)
    count, density = rng.integers(2, 11), bool(rng.integers(2))
    gains, limit_s, weight = (
        10 ** rng.uniform(-7.5, -5.5, count),
        rng.uniform(0.3, 2),
        rng.choice([0, 0.002, 0.05, 0.5]),
    )

    def power(shares, airtimes):
        return (1e-13 * shares * 1e6 if density else 1e-8) / gains * (2 ** (0.1 / (shares * airtimes)) - 1)

    start = rng.dirichlet(np.full(count, 8))
    caps = power(start, limit_s) * rng.choice([1.02, 1.3, 30], count)
    radio = {"path_gain": gains, "power_w": caps, "time_weight": weight, "max_airtime_s": limit_s}
    radio |= {"noise_dbm_per_hz": -100} if density else {"noise_w": 1e-8}
    return {"devices.count": count, "radio": radio}, power, start


def cost_of(case, allocation):
    shares, airtimes, energies = uploads(ADAPTIVE, case, {"radio.allocation": allocation})
    assert len(airtimes) == len(shares)
    weight = case["radio"]["time_weight"]
    return weight * airtimes.sum() + (1 - weight) * energies.sum()


@given(st.integers(0, 10**6))
def test_the_solver_agrees_with_scipy_over_shares_and_times_and_the_roulette_comes_close(seed):
    case, power, start = random_case(seed)
    radio, count, ours = case["radio"], len(start), cost_of(case, "optimal")

    def cost(x):
        shares, airtimes = np.exp(x).reshape(2, count)
        return airtimes @ (radio["time_weight"] + (1 - radio["time_weight"]) * power(shares, airtimes)) / ours

    constraints = [
        {"type": "eq", "fun": lambda x: np.exp(x[:count]).sum() - 1},
        {"type": "ineq", "fun": lambda x: np.log(radio["power_w"] / power(*np.exp(x).reshape(2, count)))},
    ]
    longest = np.log(radio["max_airtime_s"])
    bounds = [(-4.5, 0)] * count + [(longest - 3, longest)] * count
    first = np.append(np.log(start), [longest] * count)
    found = minimize(cost, first, bounds=bounds, constraints=constraints, options={"ftol": 1e-11, "maxiter": 500})
    assert found.fun == pytest.approx(1, abs=1e-5)
    assert ours * (1 - 1e-7) <= cost_of(case, "roulette") <= ours * 1.02


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["optimal", [0.7, 0.23, 0.07]]))
def test_superposition_shares_minimise_the_sum_of_inverse_squared_probabilities(seed, split):
    snrs_db = np.random.default_rng(seed).uniform(6, 25, 4)

    def loss(shares):
        total = 0
        for share, snr_db in zip(shares, snrs_db, strict=True):
            threshold, snr_db = 2 ** (0.25 / share) - 1, snr_db - 10 * np.log10(4 * share)
            used = theory.optimal_split(3, snr_db, threshold) if split == "optimal" else split
            total += (theory.decode_probabilities(used, snr_db, threshold) ** -2).sum()
        return np.log(total)

    shares = uploads(TIMING, {"rounds": 1, "devices.count": 4, "radio": {"snr_db": snrs_db, "power_split": split}})[0]
    whole = {"type": "eq", "fun": lambda x: x.sum() - 1}
    least = 0.08 if split == "optimal" else 0.148
    found = minimize(loss, [0.25] * 4, bounds=[(least, 1)] * 4, constraints=whole, options={"ftol": 1e-13})
    assert shares == pytest.approx(found.x, abs=1e-4)


def test_a_hopeless_device_leaves_the_band_to_the_others():
    case = {"devices.count": 3, "radio.snr_db": [20, -60, 20], "radio.max_airtime_s": 1}
    updates = run(ADAPTIVE, case).updates.sort_values("device")
    assert updates.bandwidth_hz.tolist() == pytest.approx([5e5, 0, 5e5])
    assert updates.outcome.tolist() == ["delivered", "outage", "delivered"]


@pytest.mark.parametrize("allocation", ["optimal", "roulette"])
def test_a_hopeless_link_does_not_silence_the_cell(allocation):
    updates = run(TIMING, {"radio.snr_db": [-10] + [17] * 9, "radio.allocation": allocation}).updates
    assert (updates.outcome == "delivered").mean() > 0.6


@pytest.mark.parametrize("count", [50, 100])
def test_the_roulette_comes_close_for_large_cohorts(count):
    radio = {"time_weight": 0, "power_w": 1e3, "max_airtime_s": 1, "noise_w": 1e-8}
    radio["path_gain"] = 1e-4 * np.random.default_rng(0).exponential(size=count)
    case = {"devices.count": count, "server.cohort": count, "radio.bandwidth_hz": 4e4 * count, "radio": radio}
    assert cost_of(case, "roulette") <= 1.02 * cost_of(case, "optimal")
