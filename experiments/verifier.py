"""The verifier's rate, long campaigns, and the planted faults. Figures are measured.

python -m experiments.verifier [rate] [campaign] [faults] [--engine E ...] [--cases N] [--seeds N]
"""

import argparse
import os
from functools import partial

import cepsim
from cepsim.properties.faults import FAULTS
from cepsim.sim.registry import engine_names
from experiments.targets import Targets, timed


def rate(targets: Targets) -> None:
    cepsim.verify("round-robin", examples=50)  # so that compiling is done
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    report = cepsim.verify("round-robin", examples=3000, seed=1)
    os.sched_setaffinity(0, cores)
    per_second, share = report.cases / report.search_s, report.with_matches / report.cases
    targets.report("round-robin on one core", f"{per_second:.0f} cases a second", per_second >= 100)
    targets.report("cases with a match", f"{share:.0%}", share >= 0.6)


def campaign(targets: Targets, engines: list[str], cases: int) -> None:
    for engine in engines:
        report = cepsim.verify(engine, examples=cases, seed=2)
        figure = (
            f"{report.cases:,} cases, {report.with_matches / max(report.cases, 1):.0%} with "
            f"matches, {report.disordered:,} disordered; unreached: {report.unreached or 'none'}"
        )
        is_met = not (report.counterexample or report.unreached) and 4 * report.disordered >= cases
        targets.report(engine, figure, is_met)
        if report.counterexample:
            print(report.counterexample.finding, report.counterexample.case, sep="\n")


def faults(targets: Targets, engines: list[str], seeds: int) -> None:
    for name in (name for name, fault in FAULTS.items() if fault.engine in engines):
        runs = [
            timed(partial(cepsim.verify, fault=name, seconds=60, seed=seed))
            for seed in range(seeds)
        ]
        found = [report.counterexample for _, report in runs if report.counterexample]
        events = max((len(each.case.events) for each in found), default=0)
        cases = max(report.cases for _, report in runs)
        slowest = max(seconds for seconds, _ in runs)
        figure = (
            f"caught on {len(found)} of {seeds} seeds, in at most {cases:,} cases "
            f"and {slowest:.0f} s with shrinking, to at most {events} events; "
            f"a race on {sum(bool(each.passing_schedule) for each in found)}"
        )
        targets.report(name, figure, len(found) == seeds and events <= 8 and slowest <= 60)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["rate", "campaign", "faults"])
    parser.add_argument("--engine", nargs="+", default=["reference", *engine_names()])
    parser.add_argument("--cases", type=int, default=20_000, help="for each engine")
    parser.add_argument("--seeds", type=int, default=10)
    given, targets = parser.parse_args(), Targets()
    parts = {
        "rate": partial(rate, targets),
        "campaign": partial(campaign, targets, given.engine, given.cases),
        "faults": partial(faults, targets, given.engine, given.seeds),
    }
    for name in given.parts:
        parts[name]()
    targets.finish()


if __name__ == "__main__":
    main()
