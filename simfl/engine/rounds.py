"""When servers dispatch and merge. Each way to run the rounds is one SimPy process."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from simfl.engine.dispatching import Dispatching
from simfl.engine.job_process import Process
from simfl.engine.run import Run
from simfl.engine.server import CLOUD, Server
from simfl.scenario.sections.learning import Server as Settings


def in_cohorts(run: Run, dispatching: Dispatching) -> Process:
    """Dispatch a cohort, and wait until all its jobs have ended."""
    [server] = run.servers
    while not run.ending:
        if (yield from dispatching.dispatch(run.settings.cohort)):
            yield server.all_jobs_end()
            server.end_cohort(run.round)
            run.end_round()


def continuously(run: Run, dispatching: Dispatching) -> Process:
    """Refill each place as soon as its job ends. A round is as many ended jobs as there are places."""
    [server] = run.servers
    run.jobs_per_round = run.settings.cohort
    while not run.ending:
        if server.in_flight < run.settings.cohort:
            yield from dispatching.dispatch(run.settings.cohort - server.in_flight)
        else:
            yield server.job_ends()


def under_a_cloud(run: Run, dispatching: Dispatching) -> Process:
    """Let each cell's server run some rounds of its own, and then merge their models in the cloud (HierFAVG)."""
    while not run.ending:
        if not (jobs := (yield from dispatching.dispatch(run.settings.cohort))):
            continue
        places = Counter(job.server for job in jobs)
        edges = [_at_the_edge(run, dispatching, run.servers[cell], count) for cell, count in places.items()]
        yield run.clock.all_of([run.clock.process(edge) for edge in edges])
        yield run.clock.timeout(run.settings.backhaul_s)
        run.learner.merge_edges()
        updates = sum(server.merged for server in run.servers)
        for server in run.servers:
            server.merged = 0
        run.servers[0].record_merge(run.round, run.round, updates, CLOUD, math.nan)
        run.end_round()


def _at_the_edge(run: Run, dispatching: Dispatching, server: Server, count: int) -> Process:
    """Run one cell's cohorts. The cloud has dispatched the first, and the later ones are as large."""
    for edge_round in range(run.settings.edge_rounds or 1):
        if edge_round:
            yield from dispatching.dispatch_in_cell(server.number, count)
        if server.in_flight:
            yield server.all_jobs_end()
        server.end_cohort(run.round)


class Rounds(NamedTuple):
    """How a run's rounds go."""

    process: Callable[[Run, Dispatching], Process]
    merge_every: int | None
    """The updates that a server receives for each merge; None for one merge at the end of a cohort."""

    @property
    def has_edges(self) -> bool:
        return self.process is under_a_cloud

    @property
    def in_cohorts(self) -> bool:
        return self.process is not continuously


def choose_rounds(settings: Settings) -> Rounds:
    """Give the process and the merging rule that `server.aggregation` and `server.edge_rounds` ask for."""
    rounds = {
        "sync": Rounds(in_cohorts, None),
        "semi-async": Rounds(in_cohorts, 1),
        "async": Rounds(continuously, 1),
        "buffered": Rounds(continuously, settings.buffer),
    }[settings.aggregation]
    if settings.edge_rounds is None:
        return rounds
    return Rounds(under_a_cloud, rounds.merge_every)
