"""The quantum processor of each device: its noise, its shots and the time that circuits take on it."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simfl.errors import Notice
from simfl.models.quantum.arrays import Reals
from simfl.models.quantum.calibration import read_calibration
from simfl.models.quantum.cost import Circuits
from simfl.models.quantum.noise import NOISELESS, Noise, Schedule, layer_times_s
from simfl.scenario.draws import Draws
from simfl.scenario.sections.model import NOISE_KEYS, Model, Qpu


class Processor(NamedTuple):
    """How one device runs circuits."""

    noise: Noise = NOISELESS
    shots: int = 0
    """The shots of each circuit, or 0 for exact expectations."""

    shifts: bool = False
    """Whether it finds gradients by parameter shift."""


class Processors:
    """The processors of all devices. Calibration files are dealt to them in turn."""

    def __init__(self, settings: Model, qpu: Qpu, draws: Draws) -> None:
        self._settings = settings
        self._chips = [read_calibration(Path(file), settings.qubits) for file in qpu.calibration or ()]
        self._noise = {name: draws.of(settings, name) for name in NOISE_KEYS}
        if settings.two_qubit_depolarising is None:
            self._noise["two_qubit_depolarising"] = self._noise["gate_depolarising"]
        self._shots = draws.of(qpu if settings.shots is None else settings, "shots", 0)
        self._shot_time_s = None if qpu.shot_time_s is None else draws.of(qpu, "shot_time_s")
        self.sampled = settings.gradient not in ("adjoint", "backprop") and bool(self._shots.any())
        """Whether shots are simulated."""
        if self._shots.any() and not self.sampled:
            message = (
                f"qpu.shots are charged but not simulated, as model.gradient = {settings.gradient} works on exact "
                "states: accuracy does not depend on them"
            )
            warnings.warn(message, Notice, stacklevel=2)
        self._charged = bool(self._shots.any()) and (qpu.shot_time_s is not None or bool(self._chips))
        present = {name for name, chances in self._noise.items() if chances.any()}
        self.noisy = bool(self._chips or present)
        self.mixed = bool(self._chips or present - {"readout_error"})
        """Whether some device's noise takes a density matrix."""
        self.gate_noise = bool(self._chips or present & {"gate_depolarising", "two_qubit_depolarising"})
        self._alike = None
        if not (self.noisy or self.sampled):
            self._alike = Processor(shifts=settings.gradient == "parameter-shift")

    def of(self, device: int) -> Processor:
        """Give a device's processor."""
        if self._alike is not None:
            return self._alike
        chip = self._chips[device % len(self._chips)] if self._chips else None
        noise = Noise(**{name: chances.item(device) for name, chances in self._noise.items()}, chip=chip)
        shots = int(self._shots.item(device)) * self.sampled
        return Processor(noise, shots, shots > 0 or self._settings.gradient == "parameter-shift")

    def scoring(self) -> Processor:
        """Give the processor on which the global model is scored."""
        device = self._settings.scoring_device
        return Processor() if device == "ideal" else self.of(device)

    def shot_times_s(self, circuits: list[Circuits], schedule: Schedule) -> Reals:
        """Give the time for one shot of all the circuits of each depth (rows) on each chip (columns).

        If no chip gives the time, there is one column with the number of circuits, which `seconds` scales.
        """
        counts = np.array([[one.number] for one in circuits], float)
        if self._shot_time_s is not None or not self._chips:
            return counts
        qubits = self._settings.qubits
        layers_s = [[layer_times_s(gates, qubits, chip)[0] for chip in self._chips] for gates in schedule]
        fixed_s = [chip.delay_s + chip.readout_s for chip in self._chips]
        return counts * fixed_s + np.array([one.layer_runs @ layers_s[: len(one.layer_runs)] for one in circuits])

    def seconds(self, shot_times_s: Reals, devices: Any, depths: Any) -> Any:
        """Give the time for all shots of those circuits on a device of some depth, or on each of an array of them."""
        if not self._charged:
            return 0.0
        seconds = self._shots[devices] * shot_times_s[depths - 1, devices % shot_times_s.shape[1]]
        return seconds if self._shot_time_s is None else seconds * self._shot_time_s[devices]
