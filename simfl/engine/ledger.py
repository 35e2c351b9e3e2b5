"""The books of a run: the jobs in flight, the row of each that ends, the logs, and the totals so far."""

import math

from simfl.engine.clock import Clock
from simfl.engine.job import Job, column_reader
from simfl.engine.job_process import JobProcesses
from simfl.engine.meter import Meter
from simfl.engine.uplink import Uplink
from simfl.learning.interface import Learner
from simfl.planning.network import Network
from simfl.scenario.sections.learning import Server
from simfl.trace.columns import DECODE_PROBABILITY, DECODED, JOB_COLUMNS
from simfl.trace.recorder import Recorder


class Ledger:
    """The one place through which jobs and their energy enter the trace."""

    def __init__(self, clock: Clock, network: Network, learner: Learner, recorder: Recorder, settings: Server) -> None:
        self._clock, self._network, self._learner, self._recorder = clock, network, learner, recorder
        self._meter = Meter(clock, recorder)
        self.processes = JobProcesses(
            clock, self._meter, Uplink(clock, network.medium), network.fleet, learner, settings
        )
        self.in_flight: dict[int, Job] = {}
        self._job_energy_j = 0.0
        recorder.tables["cells"].extend(network.links.cell_columns())
        network.availability.begin(recorder.absences.add, self._meter.record_idle)

        self._layers, further = len(learner.workload.layer_sizes), network.medium.further_columns
        chances = [DECODE_PROBABILITY.format(layer=layer) for layer in range(1, self._layers + 1)]
        self._read_job, self._no_further = column_reader(JOB_COLUMNS), (math.nan,) * len(further)
        self._pack_update, self._append_update = recorder.updates.writer(*JOB_COLUMNS, *further, *chances)

    def record_end(self, job: Job, version: int) -> None:
        """Write the job's row and free its device. `version` counts the merges of its server so far."""
        availability, sent = self._network.availability, job.transmission
        job.end_s, job.staleness = self._clock._now, version - job.version
        del self.in_flight[job.update]
        self._job_energy_j += job.energy_j
        if job.outcome == "offline":
            # The clock may stand a rounding error before the departure.
            availability.advance(job.leaves_s)
        availability.give_back(job.device, job.end_s, job.battery_j)
        chances = sent.probabilities if job.outcome in DECODED else []
        if len(chances) < self._layers:
            chances = chances + [math.nan] * (self._layers - len(chances))
        self._append_update(self._pack_update(*self._read_job(job), *(sent.further or self._no_further), *chances))

    def record_logs(self, round_: int) -> None:
        """Stamp with the time whatever plug-ins have logged since the last call."""
        for entries in (self._network.logs, self._learner.logs):
            if entries:
                self._recorder.add_logs(self._clock.now, round_, entries)
                entries.clear()

    def record_medium(self) -> None:
        """Move the rows that the medium has gathered, such as its use of resource blocks, into the trace."""
        for table, columns in self._network.medium.take_tables().items():
            self._recorder.tables[table].extend(columns)

    def totals(self) -> dict[str, float]:
        """Give the time, energy and bits so far. The energy includes that of the spans under way."""
        network, now_s = self._network, self._clock.now
        energy_j = self._job_energy_j + self._meter.idle_energy_j + network.availability.idle_energy_j(now_s)
        for job in self.in_flight.values():
            drawn_j = (job.drawing_w + job.idle_w) * (now_s - job.since_s)
            if job.turn:
                drawn_j += network.medium.energy_j(job, now_s)
            energy_j += job.energy_j + min(job.battery_j, drawn_j)
        return {"time_s": now_s, "energy_j": energy_j, "bits": self.processes.bits}
