"""What the guide to the engines rests on."""

from collections.abc import Iterator

from experiments.papers.findings import Finding, Table, Tables, number

_FLIGHTS = "../../../cepsim/examples/spreading-delay.cep"
_LATENCY = "latency_median_s"


def findings(tables: Tables) -> Iterator[Finding]:
    cores = tables["cores"]
    for claim, query, count, winner in (
        ("Light query, 1 core", "light.cep", 1, "state-parallel"),
        ("Light query, 16 cores", "light.cep", 16, "spectre"),
        ("Heavy query, 1 core", "heavy.cep", 1, "cdp-gpu"),
        ("Heavy query, 32 cores", "heavy.cep", 32, "hypersonic"),
        ("Heavy query with CONSUME, 32 cores", "consuming.cep", 32, "hypersonic"),
        ("Flights, 4 cores", _FLIGHTS, 4, "spectre"),
        ("Flights, 32 cores", _FLIGHTS, 32, "spectre"),
    ):
        yield _ranked(claim, cores.where(query=query, cores=count), "throughput_eps", winner)
    links, late = tables["link-delay"], tables["disorder"]
    near = links.where(link_latency_us=1, pace="trace")
    yield _ranked("Latency in order, links of 1 us", near, _LATENCY, "round-robin")
    far = links.where(link_latency_us=100, pace="trace")
    yield _ranked("Latency in order, links of 100 us", far, _LATENCY, "spectre")
    yield _ranked("Latency with K = 1,000", late.where(k=1000, pace="trace"), _LATENCY, "ais")


def _ranked(claim: str, runs: Table, column: str, winner: str) -> Finding:
    """The best three. The page's winner holds if it is within a tenth of the best."""
    is_rate = column != _LATENCY
    figures = {row["engine"]: row[column] for row in runs.rows if column in row}
    best = sorted(figures, key=figures.__getitem__, reverse=is_rate)[:3]
    scale, unit = (1e-6, "M/s") if is_rate else (1e6, "us")
    ours = ", ".join(f"`{name}` {number(figures[name] * scale)} {unit}" for name in best) or "nan"
    holds = winner in figures and 0.9 <= figures[winner] / figures[best[0]] <= 1.1
    return Finding(claim, ours, "yes" if holds else "no")
