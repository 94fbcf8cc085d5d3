"""The verifier's rate, a long campaign, and the planted faults on ten seeds. Figures are measured.

python -m experiments.verifier [rate] [campaign] [faults]
"""

import os
import sys
from functools import partial

import cepsim
from cepsim.properties.faults import FAULTS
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


def campaign(targets: Targets) -> None:
    for engine in ("reference", "round-robin"):
        report = cepsim.verify(engine, examples=20_000, seed=2)
        figure = f"{report.cases:,} cases, {report.with_matches / report.cases:.0%} with matches"
        targets.report(engine, figure, not (report.counterexample or report.unreached))


def faults(targets: Targets) -> None:
    for name in FAULTS:
        runs = [
            timed(partial(cepsim.verify, fault=name, seconds=60, seed=seed)) for seed in range(10)
        ]
        found = [report.counterexample for _, report in runs if report.counterexample]
        events = max((len(each.case.events) for each in found), default=0)
        cases = max(report.cases for _, report in runs)
        slowest = max(seconds for seconds, _ in runs)
        figure = (
            f"caught on {len(found)} of 10 seeds, in at most {cases:,} cases "
            f"and {slowest:.0f} s with shrinking, to at most {events} events; "
            f"a race on {sum(bool(each.passing_schedule) for each in found)}"
        )
        targets.report(name, figure, len(found) == 10 and events <= 8 and slowest <= 60)


def main() -> None:
    targets, parts = Targets(), {"rate": rate, "campaign": campaign, "faults": faults}
    for name in sys.argv[1:] or parts:
        parts[name](targets)
    targets.finish()


if __name__ == "__main__":
    main()
