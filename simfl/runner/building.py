"""From a scenario to a simulation: each part is built from its own keys, and is handed what it needs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from simfl.devices.availability import Availability
from simfl.devices.fleet import Fleet
from simfl.engine import Simulation
from simfl.engine.rounds import choose_rounds
from simfl.engine.run import Run, Schedule
from simfl.errors import InputError
from simfl.learning.depths import device_depths
from simfl.learning.interface import Learner
from simfl.logbook import Entry
from simfl.planning import allocation, frequency
from simfl.planning.cheapest import Cheapest
from simfl.planning.checks import Checks
from simfl.planning.network import Knowledge, Network
from simfl.planning.planners import PLANNERS
from simfl.planning.planning import Planning, Policy
from simfl.planning.selection import selection_rules
from simfl.plugins import guarded, is_plugin, make, plugin_name, unpack
from simfl.radio.access import MEDIA, Setting, choose_downlink
from simfl.radio.links import Links
from simfl.scenario import Scenario
from simfl.scenario.conflicts import refused_plan_fields
from simfl.scenario.draws import Draws
from simfl.trace.cost import cost
from simfl.workload import BITS_PER_VALUE, Workload


def draws_of(scenario: Scenario) -> Draws:
    return Draws(scenario.seed, scenario.devices.count)


def build_simulation(scenario: Scenario, learner: Learner, cpu_policy: Any = None) -> Simulation:
    """Build a run that has not begun. `cpu_policy` takes the place of the scenario's, as a learnt one must."""
    network, rounds = build_network(scenario, learner.workload), choose_rounds(scenario.server)
    server, cpu = scenario.server, scenario.cpu
    if server.planner is None:
        planner = _policy("server.sampling", server.sampling, selection_rules(server.candidates))
    else:
        planner = _policy("server.planner", server.planner, PLANNERS, "plan")
    allocates = rounds.in_cohorts and network.medium.divides_band
    if cpu_policy is None:
        built_in = frequency.policies(cpu, draws_of(scenario), _cheapest(scenario, network.fleet, allocates))
        frequencies = _policy("cpu.policy", cpu.policy, built_in)
    else:
        frequencies = Policy(cpu_policy, Checks("cpu.policy", cpu.policy))
    shares = None
    if allocates:
        shares = _policy("radio.allocation", scenario.radio.allocation, allocation.policies(cpu.objective))
    schedule = Schedule(scenario.rounds, scenario.evaluate_every, scenario.stop_accuracy)
    planning = Planning(network, planner, frequencies, shares, refused_plan_fields(scenario))
    return Simulation(Run(schedule, server, network, planning, learner), rounds)


def build_network(scenario: Scenario, workload: Workload) -> Network:
    """Build the devices and the radio, for jobs of this size."""
    draws, radio, server = draws_of(scenario), scenario.radio, scenario.server
    logs: list[Entry] = []
    fleet = Fleet(scenario.devices, scenario.training, scenario.qpu.power_w or 0.0, workload, draws)
    links = Links(radio, scenario.layout, server.cohort, draws, logs)
    time_weight = scenario.cpu.time_weight if radio.time_weight is None else radio.time_weight
    setting = Setting(radio, links, workload, draws, server.cohort, time_weight)
    return Network(
        fleet=fleet,
        availability=Availability(scenario.devices, fleet, draws),
        links=links,
        medium=MEDIA[radio.access](setting),
        downlink=choose_downlink(setting, choose_rounds(server).in_cohorts),
        knowledge=Knowledge(draws.devices),
        logs=logs,
        seed=scenario.seed,
        deadline_s=server.deadline_s or math.inf,
        partial_work=server.partial_work and server.deadline_s is not None,
        scenario=scenario,
    )


def stand_in_workload(scenario: Scenario) -> Workload:
    """Give the sizes that a scenario with no model states."""
    model, draws = scenario.model, draws_of(scenario)
    each, extra = divmod(model.parameters, model.layers)
    sizes = tuple(each + (layer < extra) for layer in range(model.layers))
    return Workload(
        layer_sizes=sizes,
        layer_bits=tuple(float(BITS_PER_VALUE * size) for size in sizes),
        download_bits=BITS_PER_VALUE * model.parameters,
        operations_by_depth=tuple(
            model.operations_per_sample * ((layer + 1) / model.layers) for layer in range(model.layers)
        ),
        samples=draws.of(scenario.data, "samples_per_device"),
        depths=device_depths(scenario.devices, draws, model.layers),
        heterogeneity=np.broadcast_to(np.nan, draws.devices),
    )


def drop_cost(scenario: Scenario, fleet: Fleet) -> float:
    """Give `cpu.drop_cost` or, if it is unset, twice the cost of the fleet's dearest job at full speed."""
    if scenario.cpu.drop_cost is not None:
        return scenario.cpu.drop_cost
    return 2 * float(cost(scenario.cpu.time_weight, 0, *fleet.at_full_speed(), 0).max())


def _cheapest(scenario: Scenario, fleet: Fleet, allocates: bool) -> Cheapest:
    leaving_cost_per_s = None
    if scenario.devices.mean_online_s is not None:
        stay_s = draws_of(scenario).of(scenario.devices, "mean_online_s")
        leaving_cost_per_s = drop_cost(scenario, fleet) / np.maximum(stay_s, 1e-100)
    follows_need = allocates and scenario.radio.allocation in ("optimal", "roulette")
    return Cheapest(
        scenario.cpu, leaving_cost_per_s, follows_need, scenario.rounds, scenario.server.cohort / scenario.devices.count
    )


def _policy(key: str, value: Any, built_in: Mapping[str, Any], method: str = "__call__") -> Policy:
    """Make what a key names. An object is asked by `method`, and is told of results if it has `observe`."""
    made = make(key, value, built_in)
    ask, observe = getattr(made, method, made), getattr(made, "observe", None)
    if not callable(ask):
        raise InputError(f"{key} = {plugin_name(value)} is not a function, and has no method {method}")
    if is_plugin(value) or unpack(value)[1]:
        ask, observe = guarded(key, value, ask), observe and guarded(key, value, observe)
    return Policy(ask, Checks(key, value), observe)
