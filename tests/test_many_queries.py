"""Many queries share sorted columns. Each must still find what it finds alone."""

import pytest

import cepsim
from cepsim.reference.sieve import Sieve
from cepsim.task import Task, queries_of
from experiments import shop

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")

TEMPLATES = [
    """PATTERN SEQ(Cart a, !Ban n, ANY b) WHERE a.item >= {0}00 AND a.item < {0}50
    AND b.item > {0}20 AND b.item <= {0}99 WITHIN 900 EVENTS SELECT FIRST CONSUME ALL""",
    """PATTERN SEQ(View a, Pay b) PARTITION BY country WHERE a.price > {0} AND a.price < {0}.5
    AND b.price >= {0}.25 AND b.price <= {0}.75 WITHIN 9000 RETURN a.id AS id""",
    "define R{0}(n: int) from Pay(device='device{0}') where n=Count(Ban() within 90000 from Pay)",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_sieved_queries_find_what_each_finds_alone(template):
    events = cepsim.read_events(shop.stream(120_000))
    texts = [f"QUERY q{n} " * template.startswith("P") + template.format(n) for n in range(1, 21)]
    texts.append("QUERY wide PATTERN SEQ(Refund a, Logout b) WITHIN 3")
    task = Task(queries_of(";".join(texts)), events)
    *narrow, wide = map(Sieve(task.plans, events, always=False).positions, task.plans)
    assert wide is None
    assert all(len(positions) < len(events) / 16 for positions in narrow)
    together = task.run()
    assert min(together.counts.values()) > 0
    assert together.to_records() == [match for text in texts for match in cepsim.run(text, events)]
