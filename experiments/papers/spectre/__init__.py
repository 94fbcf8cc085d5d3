"""The claims of the SPECTRE paper."""

from collections.abc import Iterator

from experiments.papers.findings import Finding, Table, Tables, judged, listed, near, target, times

_EVEN_Q2 = "3.2 to 270"


def findings(tables: Tables) -> Iterator[Finding]:
    yield from _scaling(tables["figure-10"])
    yield from _markov(tables["figure-11"])
    yield from _repair(tables["repair"])


def _scaling(table: Table) -> Iterator[Finding]:
    def gains(runs: Table, *cores: int) -> tuple[list[float], str]:
        found = [runs.mean(cores=count) / runs.mean(cores=1) for count in cores]
        completion = runs.mean("engine.completion_probability", cores=1)
        return found, f"{listed(found)}, at {completion:.0%}"

    certain = []
    for claim, runs, papers in (
        ("10a: Q1 scales when all groups complete", table.where(q=40), 14.3),
        ("10a: Q1 scales when few complete", table.where(q=2560), 15.2),
        ("10b: Q2 scales when all complete", table.where(limits="8 to 110"), 13.8),
        ("10b: Q2 scales when none complete", table.where(limits="8 to 10000"), 10.4),
    ):
        (gain, _), ours = gains(runs, 16, 32)
        certain.append(gain)
        yield Finding(claim, ours, judged(gain > 8, near(gain, papers)))
    yield Finding(
        "16 instances give 13x at 0% and at 100%", listed(certain),
        target(all(gain >= 13 for gain in certain)),
    )  # fmt: skip
    for claim, runs, papers in (
        ("10a: Q1 levels off near 50%", table.where(q=1020), 3.8),
        ("10b: Q2 levels off near 50%", table.where(limits=_EVEN_Q2), 6.0),
    ):
        (eight, _, most), ours = gains(runs, 8, 16, 32)
        yield Finding(claim, ours, judged(most < 16, most < 1.5 * eight and near(eight, papers)))
    (eight, _, most), ours = gains(table.where(limits="4 to 220"), 8, 16, 32)
    yield Finding("10b: completion alone decides the gain", ours, judged(most > 8))
    shares = [table.mean("engine.completion_probability", q=q, cores=1) for q in (40, 640, 2560)]
    verdict = judged(shares[0] > shares[1] > shares[2], near(shares[1], 0.56) and shares[2] > 0)
    yield Finding("10d: longer patterns complete less often", listed(shares, "%"), verdict)
    sizes = [table.mean("engine.peak_tree_size", q=80, cores=count) for count in (1, 16, 32)]
    verdict = judged(sizes[0] < sizes[1] < sizes[2], near(sizes[2], 6730))
    yield Finding("10f: the tree grows with the instances", listed(sizes, ""), verdict)


def _markov(table: Table) -> Iterator[Finding]:
    shares, worst = [], []
    for symbols in (30, 100, 300):
        runs = table.where(symbols=symbols)
        fixed = runs.where(p=[0, 0.2, 0.4, 0.6, 0.8, 1]).values()
        shares.append(runs.mean(label="Markov") / max(fixed))
        worst.append(min(fixed) / max(fixed))
    verdict = judged(min(shares) > 0.7, min(shares) >= 0.9)
    yield Finding("11: the model nears the best fixed probability", listed(shares, "%"), verdict)
    yield Finding("11: a wrong probability is costly", listed(worst, "%"), judged(max(worst) < 0.5))


def _repair(table: Table) -> Iterator[Finding]:
    gains = table.over(cores=1).where(cores=16)
    workloads = {
        "Q1": gains.where(q=1020), "Q2": gains.where(query="q2.cep"), "Q3": gains.where(n=1),
    }  # fmt: skip
    for name, runs in workloads.items():
        tree, repair = (runs.mean(speculation=x, process_ns=2000) for x in ("tree", "repair"))
        ours = f"{times(repair)} against {times(tree)}"
        yield Finding(f"Repair doubles the tree on {name}", ours, target(repair >= 2 * tree))
    best = [
        max(runs.where(process_ns=None).values())
        for runs in (gains.where(q=40), *workloads.values())
    ]
    yield Finding(
        "It scales at the default costs", listed(best), judged(max(best) > 2, best[0] > 8)
    )
