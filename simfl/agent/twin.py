"""A scenario's timing-only twin: all that bears on the compute cost, and nothing else."""

import dataclasses
import math
from typing import Any

import numpy as np

from simfl.engine import Simulation
from simfl.learning.interface import Learner, stand_in_workload
from simfl.learning.merging import choose_rule
from simfl.plugins import is_plugin
from simfl.scenario import Scenario
from simfl.scenario.combinations import PER_DEVICE_KEYS, unmet_condition
from simfl.scenario.draws import per_device
from simfl.scenario.files import portable_values
from simfl.scenario.portable import PortableScenario
from simfl.scenario.reading import validated
from simfl.scenario.schema import default_values
from simfl.workload import Workload

_ALWAYS = (
    *("devices.", "ddpg.", "cpu.objective", "cpu.time_weight", "cpu.drop_cost"),
    *("server.cohort", "server.sampling", "server.candidates"),
    *("training.batch_size", "training.epochs", "training.steps"),
)
_WITH_RADIO = ("radio.", "qpu.", "server.deadline_s", "server.decode")
# Its gain is the same in every episode, so the agent cannot come to lean on it.
_PLAIN_RADIO = {"radio.snr_db": None, "radio.path_gain": 1e-6, "radio.fading": "none"}
_PLAIN_RADIO |= {"radio.allocation": "equal", "radio.coding": "single"}

COHORT_REACH = 4
"""Where the radio does not matter, the agent also trains on cohorts up to this many times the scenario's."""


class Twin:
    """Each episode draws new devices and fades from the scenario's distributions."""

    def __init__(self, scenario: Scenario, workload: Workload) -> None:
        devices, server = scenario.devices, scenario.server
        self.has_batteries = devices.battery_j is not None
        # Unless jobs can be stopped or their loss costs something, what follows the computing is of no account.
        radio_matters = bool(scenario.can_stop_jobs or scenario.cpu.drop_cost or is_plugin(server.sampling))
        kept = _ALWAYS + _WITH_RADIO * radio_matters + ("rounds",) * self.has_batteries
        values = default_values()
        values |= {
            name: value
            for name, value in scenario.flat().items()
            if name.startswith(kept) and (name.startswith("ddpg.") or not unmet_condition(scenario, name))
        }
        self.in_cohorts = choose_rule(server).in_cohorts
        values |= {
            "seed": scenario.seed if scenario.ddpg.seed is None else scenario.ddpg.seed,
            "model.kind": "none",
            "server.aggregation": "sync" if self.in_cohorts else "async",
            "data.samples_per_device": _sample_spread(scenario, workload),
        }
        if radio_matters:
            layers = len(workload.layer_bits)
            values |= {"model.layers": layers, "model.parameters": layers, "model.shots": scenario.model.shots}
        else:
            values |= _PLAIN_RADIO
        self.scenario = validated(values)
        self._portable = PortableScenario(self.scenario)
        by_operation = devices.cycles_per_sample is None
        self._workload = dataclasses.replace(
            workload if radio_matters else stand_in_workload(self.scenario),
            operations_per_sample=float(workload.operations_per_sample) if by_operation else 0.0,
            class_counts={},
        )
        listed = any(isinstance(values[name], list) for name in PER_DEVICE_KEYS)
        self.any_size = not radio_matters and not listed

    def description(self) -> dict[str, Any]:
        """All that an agent's training depends on."""
        sizes = {
            f"the model's {name.replace('_', ' ')}": getattr(self._workload, name)
            for name in ("model_bits", "operations_per_sample", "circuits_per_sample")
        }
        values = portable_values(self.scenario) | sizes | {"the upload's bits": list(self._workload.layer_bits)}
        if self.any_size:
            del values["devices.count"]
        return values

    def episode(self, seed: int, cohort: int | None = None, rounds: int | None = None) -> Simulation:
        """With batteries an episode is a whole run; without, long enough to meet each device about once."""
        # Training must leave no trace in a user's policy, or a run would depend on whether its agent was cached.
        twin = self._portable.open() if self._portable.has_objects else self.scenario
        cohort = cohort or twin.server.cohort
        count = cohort if self.any_size else twin.devices.count
        if not self.has_batteries:
            rounds = rounds or (min(math.ceil(count / cohort), 20) if self.in_cohorts else 5)
        scenario = twin.model_copy(
            update={
                "seed": seed,
                "rounds": rounds or twin.rounds,
                "devices": twin.devices.model_copy(update={"count": count}),
                "server": twin.server.model_copy(update={"cohort": cohort}),
            }
        )
        samples = per_device(scenario, "data.samples_per_device")
        return Simulation(scenario, Learner(dataclasses.replace(self._workload, samples=samples)))


def _sample_spread(scenario: Scenario, workload: Workload) -> Any:
    """The scenario's own distribution if the devices' sizes came from it, else those sizes."""
    sizes = workload.samples
    if np.array_equal(per_device(scenario, "data.samples_per_device"), sizes):
        return scenario.data.samples_per_device
    return sizes.tolist() if np.ptp(sizes) else sizes.item(0)
