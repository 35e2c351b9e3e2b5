"""The devices' hardware and work, as read-only arrays with one entry per device."""

import math

import numpy as np

from simfl import limits
from simfl.errors import InputError
from simfl.randomness import uniform_pair
from simfl.scenario import Scenario
from simfl.scenario.draws import per_device
from simfl.workload import Workload


class Fleet:
    """What is fixed for a whole run."""

    def __init__(self, scenario: Scenario, workload: Workload) -> None:
        self._seed = scenario.seed
        self._cycle_spread = math.sqrt(math.log1p(scenario.devices.cycle_variation**2))
        self.samples, self.class_counts = workload.samples, workload.class_counts
        self.heterogeneity = workload.heterogeneity()
        self.min_frequency_hz = per_device(scenario, "devices.min_frequency_hz")
        self.max_frequency_hz = per_device(scenario, "devices.max_frequency_hz")
        self.capacitance = per_device(scenario, "devices.capacitance")
        self.battery_j = per_device(scenario, "devices.battery_j", math.inf)
        self.idle_power_w = per_device(scenario, "devices.idle_power_w")
        self.download_power_w = per_device(scenario, "radio.download_power_w")
        self.download_s = workload.model_bits / per_device(scenario, "radio.downlink_bps", math.inf)
        if scenario.devices.cycles_per_sample is None:
            per_operation = per_device(scenario, "devices.cycles_per_operation")
            self.cycles_per_sample = per_operation * workload.operations_per_sample
        else:
            self.cycles_per_sample = per_device(scenario, "devices.cycles_per_sample")

        training, qpu = scenario.training, scenario.qpu
        if training.steps:
            processed = training.steps * np.minimum(self.samples, training.batch_size)
        else:
            processed = (training.epochs or 1) * self.samples
        self.cycles = self.cycles_per_sample * processed
        shots = qpu.shots or scenario.model.shots or 0
        self.qpu_s = processed * (workload.circuits_per_sample * shots * (qpu.shot_time_s or 0.0))
        self.qpu_power_w = qpu.power_w or 0.0

        self.drop_cost = scenario.cpu.drop_cost or 0.0
        if scenario.cpu.drop_cost is None and scenario.can_stop_jobs:
            weight, fastest_hz = scenario.cpu.time_weight, self.max_frequency_hz
            per_cycle = weight / fastest_hz + (1 - weight) * self.capacitance * fastest_hz**2
            self.drop_cost = 2 * float((self.cycles * per_cycle).max())

        if processed.max() > limits.SAMPLES_PER_JOB:
            raise InputError(
                f"training.{'steps' if training.steps else 'epochs'} makes a job of {processed.max():,.0f} "
                f"samples, past the limit of {limits.SAMPLES_PER_JOB:,}"
            )
        for device in np.flatnonzero(self.min_frequency_hz > self.max_frequency_hz):
            raise InputError(
                f"devices.min_frequency_hz ({self.min_frequency_hz[device]:g}) is above "
                f"devices.max_frequency_hz ({self.max_frequency_hz[device]:g}) for device {device}"
            )

    def actual_cycles(self, device: int, job: int) -> float:
        """The cycles of one job: log-normal around `cycles`, with that mean."""
        if not self._cycle_spread:
            return self.cycles.item(device)
        first, second = uniform_pair(self._seed, b"cycles", device, job)
        normal = math.sqrt(-2 * math.log(first)) * math.cos(math.tau * second)
        return self.cycles.item(device) * math.exp(self._cycle_spread * (normal - self._cycle_spread / 2))
