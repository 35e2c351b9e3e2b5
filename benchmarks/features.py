"""Every feature through the API and the command line, on a small and a large input.

`python benchmarks/features.py [PART...]` runs some of: runs, results, commands, workers.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import simfl
from simfl import analysis, plots
from simfl.export import write_csv, write_perfetto
from simfl.report import write_report

Row = tuple[str, float, float]

TIMING = {"model.kind": "none", "cpu.policy": "optimal"}
LOGISTIC = {"model.kind": "logistic", "cpu.policy": "optimal", "training.epochs": 1}
SMALL = {"rounds": 30, "seed": 11}
LARGE = {"rounds": 10, "seed": 12, "devices.count": 700, "server.cohort": 300, "data.samples_per_device": 32}
ADAPTIVE = TIMING | {"radio.coding": "adaptive"}
RUNS: dict[str, dict[str, Any]] = {
    **{f"Model `{kind}`": LOGISTIC | {"model.kind": kind} for kind in ("esqnn", "sqnn", "qnn", "logistic", "mlp")},
    "Model `esqnn`, evaluated only at the ends": LOGISTIC | {"model.kind": "esqnn", "evaluate_every": 100},
    **{f"Rule `{rule}`": LOGISTIC | {"server.aggregation": rule} for rule in ("sync", "async", "buffered")},
    **{
        f"Compressor `{name}`": LOGISTIC | {"upload.compressor": name}
        for name in ("sign-mask", "cmfl", "esgd", "top-k", "quantise")
    },
    **{f"Allocator `{name}`": TIMING | {"radio.allocation": name} for name in ("equal", "optimal", "roulette")},
    **{
        f"Allocator `{name}`, `adaptive` coding": ADAPTIVE | {"radio.allocation": name}
        for name in ("equal", "optimal", "roulette")
    },
    "Channel `rician`": TIMING | {"radio.fading": "rician"},
    "Channel with Doppler": TIMING | {"radio.doppler_hz": 5},
    "Channel `measured`": TIMING | {"radio.snr_log": "log.csv"},
    "Channel `tdma`": TIMING | {"radio.access": "tdma"},
    "Batteries, deadline and availability": TIMING
    | {"server.deadline_s": 2, "devices.battery_j": 90, "devices.idle_power_w": 0.01}
    | {"devices.mean_online_s": 30, "devices.mean_offline_s": 5},
}
BIG_TRACE = TIMING | {"devices.count": 1000, "server.cohort": 1000, "rounds": 180}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: str, status: int = 0) -> float:
    start = time.perf_counter()
    finished = subprocess.run([sys.executable, "-m", "simfl", *arguments], capture_output=True, check=False)
    if finished.returncode != status:
        raise RuntimeError(finished.stderr.decode())
    return time.perf_counter() - start


def assignments(overrides: dict[str, Any]) -> list[str]:
    return [f"--set={key}={value}" for key, value in overrides.items()]


def runs() -> Iterator[Row]:
    """API, in memory. Small: 30 rounds of 10 devices. Large: 10 rounds of 300 out of 700."""
    Path("log.csv").write_text("time,snr\n" + "".join(f"{second},{second * 7 % 25}\n" for second in range(2000)))
    for name, overrides in RUNS.items():
        simfl.run("default", overrides | {"rounds": 1})
        small, large = (seconds(partial(simfl.run, "default", overrides | size)) for size in (SMALL, LARGE))
        yield name, small, large
    fresh = TIMING | {"ddpg.seed": time.time_ns()}
    small, large = (seconds(partial(simfl.train_policy, "default", fresh | size)) for size in (SMALL, LARGE))
    yield "Training DDPG", small, large


def _traces() -> list[str]:
    for folder, overrides in (("small", {"cpu.policy": "optimal"}), ("large", BIG_TRACE)):
        if not Path(folder).exists():
            simfl.run("default", overrides, out=folder)
    return ["small", "large"]


def results() -> Iterator[Row]:
    """API. Small: the default run. Large: 1,000 devices and a million spans."""
    folders = _traces()

    def load(folder: str) -> simfl.Trace:
        trace = simfl.load(folder)
        len(trace.spans)
        return trace

    small, large = (seconds(partial(load, folder)) for folder in folders)
    yield "Load", small, large
    measures = (analysis.energy, analysis.latency, analysis.idle_time, analysis.band_use, analysis.fairness)
    uses: dict[str, Callable[[simfl.Trace], object]] = {
        "Summary": analysis.summary,
        "Five measures": lambda trace: [measure(trace) for measure in measures],
        "Timeline, whole run": lambda trace: plots.save(plots.timeline(trace, window="all"), "a.png", force=True),
        "Report": lambda trace: write_report(trace, "report.html", force=True),
        "CSV": lambda trace: write_csv(trace, "tables", force=True),
        "Perfetto": lambda trace: write_perfetto(trace, "perfetto.json", force=True),
    }
    traces = [load(folder) for folder in folders]
    for name, use in uses.items():
        use(traces[0])
        small, large = (seconds(partial(use, trace)) for trace in traces)
        yield name, small, large


def commands() -> Iterator[Row]:
    """Command line, start-up included. Small and large as for the API."""
    nothing = float("nan")
    yield "`simfl --help`", min(command("--help") for _ in range(3)), nothing
    yield ("An error in a scenario", min(command("run", "--set=radio.snr=1", status=2) for _ in range(3)), nothing)
    with tempfile.TemporaryDirectory() as cache:
        cold = partial(subprocess.run, env=os.environ | {"SIMFL_CACHE": cache}, capture_output=True, check=True)
        yield ("`simfl run`, empty cache", seconds(partial(cold, [sys.executable, "-m", "simfl", "run"])), nothing)
    command("run")
    yield "`simfl run`", command("run"), command("run", *assignments(BIG_TRACE))
    for name, options in (("summary", ()), ("plot", ("--force",)), ("report", ("--force",)), ("export", ("--force",))):
        small, large = (command(name, folder, *options) for folder in _traces())
        yield f"`simfl {name}`", small, large


def workers() -> Iterator[Row]:
    """`simfl sweep` of `esqfl`. Small: 4 runs. Large: 100 runs."""
    simfl.run("esqfl", {"rounds": 1})
    for count in (4, 100):
        Path(f"study-{count}.toml").write_text(f'base = "esqfl"\n[sweep]\nseed = {list(range(count))}\n')
    for name, option in (("1 worker", "--workers=1"), ("2 workers", "--workers=2"), ("Nothing missing", "--workers=2")):
        if name != "Nothing missing":
            shutil.rmtree("traces", ignore_errors=True)
        yield name, command("sweep", "study-4.toml", option), command("sweep", "study-100.toml", option)


def main() -> None:
    warnings.simplefilter("ignore", simfl.Notice)
    parts = {part.__name__: part for part in (runs, results, commands, workers)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or parts:
            print(f"\n{parts[name].__doc__}\n\n| Work | Small, s | Large, s |\n|---|---|---|")
            for work, small, large in parts[name]():
                print(f"| {work} | {small:.3f} | {large:.3f} |".replace("nan", ""), flush=True)


if __name__ == "__main__":
    main()
