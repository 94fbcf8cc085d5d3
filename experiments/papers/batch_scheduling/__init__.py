"""The claims of the batch-scheduling paper."""

from collections.abc import Iterator

from experiments.papers.findings import (
    Finding,
    Table,
    Tables,
    judged,
    listed,
    near,
    number,
    span,
    target,
)

_PEAK, _SAVED = "engine.operational_latency_max_s", "engine.traffic_saved"
_PREDICTED = "engine.predictions.{}.median"


def findings(tables: Tables) -> Iterator[Finding]:
    yield from _threshold(tables["figure-04c"])
    yield from _model(tables["figure-12"], tables["figure-13"])
    yield from _bounds("14", tables["figure-14"], {0.5: 0.53, 1: 0.59, 2: 0.64})
    yield from _bounds("15", tables["figure-15"], {15: 0.14, 30: 0.31, 60: 0.76})
    runs = tables["figure-14"].where(label="by position")
    saved = runs.values(_SAVED)
    verdict = judged(runs.mean("engine.violations") == 0, min(saved) >= 0.53)
    yield Finding("14: the same if cost grows with position", _outcomes(runs), verdict)


def _threshold(table: Table) -> Iterator[Finding]:
    steady = table.where(engine="reactive", quiet_gap_s=0.2)
    short, middle, long = peaks = [steady.mean(_PEAK, travel_s=scope) for scope in (300, 500, 700)]
    verdict = judged(long > max(short, 1), middle < 1.5 and long > 50)
    yield Finding("4c: a fixed threshold fails on long windows", listed(peaks, " s"), verdict)
    swinging = table.where(engine="reactive", quiet_gap_s=2)
    short, long = peaks = [swinging.mean(_PEAK, travel_s=scope) for scope in (400, 700)]
    verdict = target(short <= 1 < long)
    yield Finding("In rush hours it holds at 400 s, and not at 700", listed(peaks, " s"), verdict)
    peaks = table.where(engine="batch").values(_PEAK)
    yield Finding("4c: the model needs no tuning", span(peaks, " s"), judged(max(peaks) <= 1))


def _model(gains: Table, peaks: Table) -> Iterator[Finding]:
    for figure, scenario in (("12a", "faces"), ("12b", "traffic")):
        one, eight = (
            [
                gains.mean(_PREDICTED.format(f"{sign}_gain"), label=scenario, iat_bins=bins)
                for sign in ("negative", "positive")
            ]
            for bins in (1, 8)
        )
        before, after = (max(abs(ratio - 1) for ratio in each) for each in (one, eight))
        ours = f"{listed(one, '')} with 1 bin; {listed(eight, '')} with 8"
        yield Finding(
            f"{figure}: bins make the gains exact", ours, judged(after < before, after < 0.2)
        )
    runs = peaks.where(iat_bins=2)
    low, median = (
        runs.mean(f"engine.predictions.queuing_peak.{level}", label="T-COUNT")
        for level in ("p10", "median")
    )
    ours, verdict = f"median {median:.2f}, p10 {low:.2f}", judged(near(median, 1), low >= 1)
    yield Finding("13: T-COUNT errs a little, and on the safe side", ours, verdict)
    ratios = [runs.mean(_PREDICTED.format("queuing_peak"), alpha=x) for x in (0, 0.5, 1)]
    yield Finding(
        "13: a fixed factor errs either way", listed(ratios, ""), judged(ratios[0] > 1 > ratios[-1])
    )


def _outcomes(runs: Table) -> str:
    return f"peaks {listed(runs.values(_PEAK), ' s')}; saves {listed(runs.values(_SAVED), '%')}"


def _bounds(figure: str, table: Table, savings: dict[float, float]) -> Iterator[Finding]:
    runs = [table.where(bound=bound) for bound in savings]
    peaks, saved = [max(x.values(_PEAK)) for x in runs], [x.mean(_SAVED) for x in runs]
    holds = all(peak <= bound for peak, bound in zip(peaks, savings, strict=True))
    dealt = span(table.where(label="round robin").values(_PEAK), " s")
    ours = f"{listed(peaks, ' s')}; round robin {dealt}"
    yield Finding(f"{figure}a: the bounds hold", ours, judged(holds))
    reaches = all(ours >= papers for ours, papers in zip(saved, savings.values(), strict=True))
    verdict = judged(0 < saved[0] < saved[1] < saved[2], reaches)
    yield Finding(f"{figure}b: batching saves traffic", listed(saved, "%"), verdict)
    reactive = table.where(label="reactive")
    loosest = runs[-1].where(seed=reactive.values("seed"))
    higher = reactive.mean(_PEAK) / loosest.mean(_PEAK)
    traffic = reactive.mean("events_sent") / loosest.mean("events_sent")
    verdict = judged(higher > 1 or traffic > 1, higher > 1 and traffic > 0.9)
    ours = f"{higher:.2f}x the peak, {traffic:.2f}x the traffic"
    yield Finding(f"{figure}: reactive is worse than the loosest bound", ours, verdict)
    printed = table.where(label="as printed")
    broken = [count > 0 for count in printed.values("engine.violations")]
    verdict = judged(not all(broken), not any(broken))
    yield Finding(f"{figure}: the controller as printed keeps them", _outcomes(printed), verdict)
    light = table.where(label="default costs")
    peak_us, share = 1e6 * light.mean(_PEAK), light.mean(_SAVED)
    ours = f"peak {number(peak_us)} us; saves {share:.0%}"
    verdict = target(light.mean("engine.violations") == 0 and share >= min(savings.values()))
    yield Finding(f"{figure}: the tightest bound at the default costs", ours, verdict)
