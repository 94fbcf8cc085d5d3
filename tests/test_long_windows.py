"""The reference's ways of not scanning long windows: they change no match, and do save the work."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import find, settings

import cepsim
from cepsim.kernels import guides as g
from cepsim.kernels.bits import all_rows
from cepsim.kernels.state import DONE, VISITS, Allowance, Workspace
from cepsim.properties import strategies
from cepsim.properties.trial import task_for
from cepsim.reference.engine import Reference
from cepsim.reference.loop import loop_over
from cepsim.task import Task, queries_of

pytestmark = pytest.mark.filterwarnings("ignore::cepsim.CepsimWarning")

EXTREMES = [-(2**63), -(2**63) + 1, -1, 0, 1, 2**63 - 2, 2**63 - 1]


def stream(count):
    random = np.random.default_rng(count)
    types = random.choice(list("ABC"), count)
    types[[count // 3, count - 9]] = "R"
    return pa.table(
        {
            "ts": random.integers(3, size=count).cumsum(),
            "type": types,
            "k": pa.array(random.integers(60, size=count), mask=random.random(count) < 0.1),
            "j": random.integers(60, size=count),
            "y": pa.array(random.normal(size=count), mask=random.random(count) < 0.1),
            "big": random.choice(EXTREMES, count, p=[0.01, 0.01, 0.3, 0.36, 0.3, 0.01, 0.01]),
        }
    )


def rule(clauses):
    return f"define R({'v: double' * ('where' in clauses)}) from A() and {clauses}"


def aggregate(text):
    return f"define R(v: double) from A() where v={text} within 150 from A)"


GUIDED = [
    (g.EQUAL, "PATTERN SEQ(A a, B b) WHERE b.y > a.y AND b.k = a.j WITHIN 200"),
    (g.EQUAL, "PATTERN SEQ(A a, B b) WHERE b.k = a.j * 2 WITHIN 200 SELECT FIRST CONSUME ALL"),
    (g.EQUAL, "PATTERN SEQ(A a, !B b) WHERE b.k = a.k + 1 WITHIN 200"),
    (g.EQUAL, "PATTERN SEQ(A a, FIRST SET(B b, C c)) WHERE b.k = c.j AND c.y > 1 WITHIN 200"),
    (g.EQUAL, "PATTERN SEQ(A a, FIRST B+ b) WHERE b.k = a.j AND z.j = a.j UNTIL C z"),
    (g.EQUAL, "PATTERN OR(B b, SEQ(A a, R r)) WHERE b.k = o.j WITHIN 200 FROM C o"),
    (g.EQUAL, rule("last B(k=A.j) within 200 from A and not C(j=A.k) between A and B")),
    (g.GREATEST, "PATTERN SEQ(A a, B b) WHERE b.y > a.y + 3 WITHIN 200"),
    (g.GREATEST, "PATTERN SEQ(A a, B b) WHERE b.big > a.big WITHIN 200 SELECT FIRST"),
    (g.GREATEST, "PATTERN SEQ(A a, FIRST B+ b) WHERE b.j >= PREV(b.j) WITHIN 200"),
    (g.GREATEST, rule("last B(big>=A.big) within 200 from A consuming B")),
    (g.LEAST, "PATTERN SEQ(A a, B b) WHERE b.big < a.big WITHIN 200 SELECT FIRST"),
    (g.LEAST, rule("last B(k<=A.j - 55) within 200 from A")),
    (g.MEMBERS, "PATTERN SEQ(ANY a, FIRST B b, R r) WITHIN 200"),
    (g.MEMBERS, aggregate("Count(B()")),
    (g.GREATEST, aggregate("Max(B().y")),
    (g.LEAST, aggregate("Min(B().big")),
    (g.WHOLE_SUMS, aggregate("Avg(B().big")),
    (g.WHOLE_SUMS, aggregate("Sum(B().k")),
    (g.FLOATS, aggregate("Sum(B().y")),
]


def prepared(task, slice_events=0):
    reference = Reference(task.plans[0], task.events, Allowance(64), slice_events=slice_events)
    return reference._prepare(task.plans[0], (0, len(task.events)))


def task_of(query, events):
    return Task(queries_of(query), cepsim.read_events(events))


@pytest.mark.parametrize(("kind", "query"), GUIDED)
def test_guided_search_equals_the_spec(kind, query):
    events = stream(700)
    assert kind in prepared(task_of(query, events)).rows.guides.steps["kind"]
    expected = cepsim.run(query, events, "spec").to_records()
    assert expected
    assert cepsim.run(query, events).to_records() == expected


@pytest.mark.parametrize("kind", range(g.MEMBERS, g.FLOATS + 1))
def test_the_verifier_reaches_every_guide(kind):
    def has_guide(case):
        guides = g.guides_of(prepared(task_for(case), case.options.get("slice_events", 0)).rows)
        return guides and (guides.steps["count"][guides.steps["kind"] == kind] > 1).any()

    features = frozenset({"tesla", "aggregate", "return", "floats"})
    quick = settings(max_examples=5000, phases=["generate"], derandomize=True, database=None)
    assert has_guide(find(strategies.cases(features=features), has_guide, settings=quick))


@pytest.mark.parametrize(
    "query",
    [
        "PATTERN SEQ(A a, B b) WHERE b.j = a.id WITHIN {}",
        "PATTERN SEQ(A a, !B b, R r) WHERE b.y > a.y + 9 WITHIN {}",
        "PATTERN SEQ(A a, B b, C c, D d) WITHIN {}",
        rule("last B(j=A.id) within {} from A"),
        rule("0 > Count(B() within {} from A)"),
    ],
)
def test_visits_do_not_grow_with_the_window(query):
    task = task_of(query.format(10_000), stream(20_000))
    (_, rows, windows, _), workspace = prepared(task), Workspace(task.plans[0], Allowance(64))
    workspace.renew_output(10**5, 10**6)
    loop, visible = loop_over(task.plans[0].program, rows), all_rows(len(rows.cells))
    assert loop(visible, windows, 0, workspace.scratch, workspace.found)[0] == DONE
    assert workspace.scratch.partial.counts[VISITS] < 40 * len(task.events)


@pytest.mark.parametrize(
    "query",
    [
        "SEQ(R r, FIRST B+ b, C c) WHERE c.j > SUM(b.k) - 25 * COUNT(b) AND c.y > MAX(b.y) - 1",
        "SEQ(R r, B{1,3} b, A{1,2} a, C c) WHERE a.y > AVG(b.y) + 1 AND c.j > SUM(a.j) + MIN(b.j)",
    ],
)
def test_running_totals_equal_the_spec(query):
    query, events = f"PATTERN {query} WITHIN 40 RETURN SUM(b.k) AS v", stream(300)
    expected = cepsim.run(query, events, "spec").to_records()
    assert expected
    assert cepsim.run(query, events).to_records() == expected


def test_hopping_windows_with_the_same_events_are_searched_once():
    events = [{"ts": 0, "type": "A"}, {"ts": 10**15 - 3, "type": "B"}]
    result = cepsim.run(f"PATTERN SEQ(A a, B b) WITHIN {10**15} FROM EVERY 1", events)
    assert [match["window"] for match in result] == [-2, -1, 0]
    with pytest.raises(cepsim.CepsimError, match="need more than"):
        cepsim.run(f"PATTERN A a WITHIN {10**15} FROM EVERY 1", events)


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("a.n IN (3, 2.5, 1.0, 1e300, 9007199254740993)", [0, 2]),
        ("a.n NOT IN (2.5, 9007199254740992.0)", [0, 1, 2]),
        ("a.y IN (0, 9007199254740993, 2.5)", [0, 1]),
        ("a.s NOT IN ('absent', 'q')", [0, 2]),
        ("NOT (a.s = 'p' OR a.s IN ('a', 'r'))", [1]),
    ],
)
def test_lists_of_constants(condition, ids):
    events = pa.table(
        {
            "ts": range(4),
            "type": ["A"] * 4,
            "n": [1, 2, 2**53 + 1, None],
            "y": [-0.0, 2.5, 2.0**53, None],
            "s": ["p", "q", "r", None],
        }
    )
    result = cepsim.run(f"PATTERN A a WHERE {condition} WITHIN 1", events)
    assert [match["window"] for match in result] == ids
