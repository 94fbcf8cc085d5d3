"""The claims of the HYPERSONIC paper."""

from collections.abc import Iterator
from statistics import geometric_mean

from experiments.papers.findings import Finding, Table, Tables, judged, listed, span, target, times

_LATENCY = "latency_median_s"


def findings(tables: Tables) -> Iterator[Finding]:
    yield from _throughput(tables["figure-07"])
    yield from _costs(tables["figures-08-09"])
    yield from _allocation(tables["figure-10"])
    yield from _extensions(tables["figure-11"], tables["figure-12"])


def _throughput(table: Table) -> Iterator[Finding]:
    gains = table.over(engine="state-parallel", cores=1)
    own, declared = gains.where(engine="hypersonic", corr_ns=50), table.where(corr_ns=50)
    best = own.where(cores=24).values()
    yield Finding(
        "7: it is far ahead of one core", span(best), judged(min(best) > 1, max(best) > 500)
    )
    by_cores = [own.mean(cores=count, window=1000) for count in (4, 8, 16, 24)]
    yield Finding(
        "7b: it scales with cores", listed(by_cores), judged(by_cores[-1] > 2 * by_cores[0])
    )
    light = gains.mean(engine="hypersonic", corr_ns=0, cores=24)
    ours = f"{times(by_cores[-1])}; at the default costs {times(light)}"
    yield Finding("24 cores give 15x on the heaviest query", ours, target(by_cores[-1] >= 15))
    for engine, name, least, most in (
        ("rip", "RIP", 100, 100),
        ("llsf", "LLSF", 2, 2),
        ("state-parallel", "one core a state", 1, 47),
    ):
        ratios = declared.over(engine=engine).where(engine="hypersonic", cores=24).values()
        mean = geometric_mean(ratios)
        ours = f"{span(ratios)}, mean {times(mean)}"
        verdict = judged(mean > 1, min(ratios) >= least and max(ratios) >= most)
        yield Finding(f"7: it is ahead of {name}", ours, verdict)
    for claim, engine in (
        ("7b: one core a state does not scale", "state-parallel"),
        ("7b: RIP does not scale", "rip"),
    ):
        four, most_cores = (
            gains.mean(engine=engine, cores=n, corr_ns=50, window=1000) for n in (4, 24)
        )
        yield Finding(claim, listed([four, most_cores]), judged(most_cores < 1.1 * four))


def _costs(table: Table) -> Iterator[Finding]:
    for claim, column, least in (
        ("8: its latency is the lowest", _LATENCY, 2),
        ("9: its memory is the least", "peak_state_bytes", 5),
    ):
        leads = []
        for window in (400, 120):
            runs = table.where(window=window, cores=24)
            others = min(runs.mean(column, engine=engine) for engine in ("rip", "llsf"))
            leads.append(others / runs.mean(column, engine="hypersonic"))
        yield Finding(claim, listed(leads), judged(max(leads) > 1, min(leads) >= least))


def _allocation(table: Table) -> Iterator[Finding]:
    for claim, label in (
        ("10: the cost model beats equal shares", "measuring a tenth"),
        ("10: the same, knowing the whole stream", "measuring all"),
    ):
        gains = table.over(label="equal shares").where(label=label).values()
        mean = geometric_mean(gains)
        yield Finding(claim, f"{span(gains)}, mean {times(mean)}", judged(mean > 1, mean >= 1.8))


def _extensions(migration: Table, fusion: Table) -> Iterator[Finding]:
    gains = migration.over(agent_dynamic=False).where(agent_dynamic=True)
    shifting, steady = (gains.where(shifts=shifts).values() for shifts in (True, False))
    ours = f"{span(shifting)} with a shift; {span(steady)} without"
    verdict = judged(min(shifting) > 1, min(steady) > 1)
    yield Finding("11: migration always gains", ours, verdict)
    few, many = (gains.mean(shifts=True, window=300, cores=count) for count in (8, 24))
    yield Finding("11b: it gains most on few cores", listed([few, many]), judged(few > many))
    gains = fusion.over(_LATENCY, fusion=True).where(fusion=False)
    one, several = (gains.where(hosts=count).values(_LATENCY) for count in (1, 5))
    ours = f"{span(one)} on one host; {span(several)} on five"
    verdict = judged(max(one + several) > 1.1, geometric_mean(one) > 1.1)
    yield Finding("12: fusion lowers latency", ours, verdict)
