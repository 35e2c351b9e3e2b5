"""A run that is written as it goes, and that first catches up with whatever its folder already holds."""

import time

from simfl.engine import Simulation
from simfl.errors import InputError
from simfl.io.archives import read_arrays
from simfl.learning.interface import Learner
from simfl.runner.assembly import Progress, final_model, frequency_policy, make_learner_noting
from simfl.runner.journal import Journal, ReplayDiffersError
from simfl.scenario import Scenario
from simfl.trace.devices import device_table
from simfl.trace.manifest import Totals, part_file
from simfl.trace.writing import CHECKPOINT, JOURNAL, RunWriter

SHORTEST_GAP_S, LONGEST_GAP_S = 1.0, 60.0
"""Wall time between parts is a fiftieth of the run's so far, within these bounds."""

PART_BYTES = 8 * 2**20


class StoredRun:
    """Policies and channel rebuild their state by replay; only the learning side's arrays are checkpointed."""

    def __init__(self, scenario: Scenario, writer: RunWriter, progress: Progress) -> None:
        self._writer, self._progress = writer, progress
        self._replay_rounds = writer.manifest.totals.rounds
        self._learner: Learner = make_learner_noting(scenario, writer.manifest)
        self._journal = None
        if self._learner.restorable:
            parts = range(1, writer.manifest.parts + 1)
            past = (read_arrays(part_file(writer.folder, part, JOURNAL)) for part in parts)
            self._journal = Journal(self._learner, past if parts else None)
        self._simulation = Simulation(scenario, self._journal or self._learner)
        writer.manifest.drop_cost = self._simulation.cell.fleet.drop_cost
        self._simulation.on_round = self._after_round
        self._policy = frequency_policy(scenario, self._learner.workload, progress, writer.folder)
        self._began = time.monotonic()
        self._next_part = self._began + SHORTEST_GAP_S

    def complete(self) -> None:
        simulation = self._simulation
        self._writer.write_devices(device_table(simulation.cell))
        try:
            simulation.run(self._policy)
            if self._replay_rounds:
                raise ReplayDiffersError
        except ReplayDiffersError:
            raise InputError(
                f"cannot resume {self._writer.folder}: replaying it gives other rows than it holds. Either a "
                "plug-in draws random numbers other than from the `rng` it is given, or the machine or the "
                "packages have changed. Nothing was altered."
            ) from None
        model = final_model(simulation, self._learner)
        self._writer.finish(simulation.recorder, self._totals(), simulation.reason, model)

    def _totals(self) -> Totals:
        return Totals.model_validate(self._simulation.totals())

    def _after_round(self) -> None:
        simulation = self._simulation
        self._progress("replaying" if self._replay_rounds else "rounds", simulation.rounds, simulation.scenario.rounds)
        if self._replay_rounds:
            simulation.recorder.drop()
            if simulation.rounds == self._replay_rounds:
                self._go_live()
        elif time.monotonic() >= self._next_part or simulation.recorder.bytes_held >= PART_BYTES:
            self._write_part()

    def _go_live(self) -> None:
        folder, manifest = self._writer.folder, self._writer.manifest
        if self._simulation.recorder.checksums() != manifest.checksums:
            raise ReplayDiffersError
        if self._journal:
            self._journal.go_live(read_arrays(part_file(folder, manifest.parts, CHECKPOINT)))
        self._replay_rounds = 0

    def _write_part(self) -> None:
        began = time.monotonic()
        archives = {CHECKPOINT: self._learner.state(), JOURNAL: self._journal.take()} if self._journal else {}
        self._writer.write_part(self._simulation.recorder, self._totals(), archives)
        now = time.monotonic()
        gap_s = min(max(SHORTEST_GAP_S, (now - self._began) / 50), LONGEST_GAP_S)
        # A large checkpoint takes at most a twentieth of the time.
        self._next_part = now + max(gap_s, 20 * (now - began))
