import math

import pytest

import simfl
from simfl.scenario.stored import restored
from tests.runs import TIMING, run


@pytest.fixture
def policy(tmp_path):
    (file := tmp_path / "mine.py").write_text("def policy(cohort, limit):\n    return 1e9\n")
    return f"{file}:policy"


def test_an_infinite_argument_is_stored_as_it_is(policy, tmp_path):
    trace = run(TIMING, {"cpu.policy": {"use": policy, "limit": math.inf}}, out=tmp_path / "run")
    assert restored(trace.info["scenario"], {}).cpu.policy["limit"] == math.inf


def test_objects_in_a_list_of_arguments_must_be_passed_again(policy):
    given = {"cpu.policy": {"use": policy, "limit": [min, max]}}
    stored = simfl.read_scenario(given).stored()
    with pytest.raises(simfl.InputError, match="pass it again"):
        restored(stored, {})
    assert restored(stored, given).cpu.policy["limit"] == [min, max]
