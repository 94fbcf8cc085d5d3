"""The claims of the out-of-order slides. Their text has no numbers, so only direction counts."""

from collections.abc import Iterator

from experiments.papers.findings import Finding, Tables, judged, listed, span, target


def findings(tables: Tables) -> Iterator[Finding]:
    clock = tables["experiment-1"].over(label="without").where(label="with AIS_CLOCK")
    gains = [clock.mean(share=share) for share in (0.1, 0.5, 0.9)]
    yield Finding("1: AIS_CLOCK saves CPU", listed(gains), judged(min(gains) > 1))
    table = tables["experiment-2"]
    for claim, without, column, verdict in (
        ("2: the partition saves CPU", "no partition", "duration_s", judged),
        ("2: the partition saves memory", "no partition", "peak_state_bytes", judged),
        ("The lazy purge saves CPU", "eager purge", "duration_s", target),
    ):
        gains = table.over(column, label="both").where(label=without).values(column)
        yield Finding(claim, span(gains), verdict(min(gains) > 1.01))
