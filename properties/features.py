"""The features that generated cases can use, and which of them an engine accepts."""

from collections.abc import Iterable

from cepsim.errors import CepsimError, did_you_mean, engine_code
from cepsim.query.read import read_queries
from cepsim.sim.engine import Engine

_PLAIN = "PATTERN SEQ(A a, B b) {} WITHIN 5 {}"
_RULE = "define R{} from A(k=$k) and {} within 5 from A {}"

# Each query feature, with what it adds and samples to ask an engine about. With no feature, a query
# is an anchored sequence of single EACH steps, with integer comparisons and a time window.
QUERY_FEATURES: dict[str, tuple[str, list[str]]] = {
    "pattern": ("PATTERN queries", [_PLAIN.format("", "")]),
    "tesla": ("TESLA rules", [_RULE.format("()", "each B()", "")]),
    "first": (
        "FIRST; first and last in rules",
        [_PLAIN.format("", "SELECT FIRST"), _RULE.format("()", "last B()", "")],
    ),
    "next": ("NEXT", [_PLAIN.format("", "SELECT NEXT")]),
    "repeat": ("+, {n,m} and PREV", ["PATTERN SEQ(A a, B+ b, C c) WITHIN 5"]),
    "set": ("SET", ["PATTERN SEQ(A a, SET(B b, C c)) WITHIN 5"]),
    "or": ("OR of patterns", ["PATTERN SEQ(A a, OR(B b, C c)) WITHIN 5"]),
    "union": ("ANY and (A | B)", ["PATTERN SEQ(A a, (B | C) b) WITHIN 5"]),
    "negation": (
        "negated steps",
        ["PATTERN SEQ(A a, !C c, B b) WITHIN 5", _RULE.format("()", "not B()", "")],
    ),
    "partition": ("PARTITION BY", [_PLAIN.format("PARTITION BY k", "")]),
    "count": ("n EVENTS windows", [_PLAIN.format("", "EVENTS")]),
    "from": ("FROM Type o", [_PLAIN.format("", "FROM C o")]),
    "every": ("FROM EVERY", [_PLAIN.format("", "FROM EVERY 2")]),
    "until": ("UNTIL", [_PLAIN.format("", "UNTIL C z")]),
    "consume": (
        "CONSUME and consuming",
        [_PLAIN.format("", "CONSUME ALL"), _RULE.format("()", "each B()", "consuming B")],
    ),
    "return": (
        "RETURN, and a rule's where",
        [_PLAIN.format("", "RETURN a.x AS v"), _RULE.format("(v: int)", "each B()", "where v=$k")],
    ),
    "aggregate": (
        "aggregates",
        [
            "PATTERN SEQ(A a, B+ b, C c) WHERE COUNT(b) > 1 WITHIN 5",
            "define R() from A() and Count(B() within 5 from A) > 1",
        ],
    ),
    "expressions": ("arithmetic, AND, OR, NOT, IN, IS NULL", []),
    "floats": ("float attributes", []),
    "strings": ("string and boolean attributes", []),
    "corr": ("list attributes and CORR", []),
    "several": ("several queries in one file", []),
}
STREAM_FEATURES = {
    "ties": "equal timestamps",
    "nulls": "empty cells",
    "extremes": "numbers at the edge of 64 bits",
    "ids": "an id column that is not the row number",
    "disorder": "events out of order",
    "slack": "a slack K, with late events dropped",
}
DESCRIPTIONS = {name: words for name, (words, _) in QUERY_FEATURES.items()} | STREAM_FEATURES
ALL_FEATURES = frozenset(DESCRIPTIONS)


def checked_features(names: Iterable[str]) -> frozenset[str]:
    chosen = [name.strip().lower() for name in names if name.strip()]
    for name in chosen:
        if name not in ALL_FEATURES:
            hint = did_you_mean(name, DESCRIPTIONS, "features")
            raise CepsimError(f"There is no feature '{name}'. {hint}")
    return frozenset(chosen)


def accepted_features(engine: type[Engine]) -> frozenset[str]:
    """The features of which an engine runs a sample. It may still refuse some mixes of them."""
    with engine_code():
        return ALL_FEATURES - {
            name
            for name, (_, samples) in QUERY_FEATURES.items()
            if samples and all(engine.refusal(read_queries(text)[0]) for text in samples)
        }
