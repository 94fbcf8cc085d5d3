"""Texts for fuzzing the parser: derived from its grammar, and good queries with damage."""

from collections import defaultdict
from functools import cache
from importlib.resources import files

from hypothesis import strategies as st
from lark import Lark

from cepsim.properties import strategies
from cepsim.properties.strategies.choices import Choices

NUMBERS = [
    "0", "1", "2", "3", "5", "0.5", ".5", "1e3", "1e-9", "1e60", "1e308", "1e999", "1e-999", "007",
    "1000000", "4611686018427387903", "9223372036854775807", "9223372036854775808", "9" * 70,
]  # fmt: skip
STRINGS = ["'p'", "''", "'it''s'", "'2024-03-01'", "'0001-01-01T00:00+23:59'", "'=1'", "'\0'"]
ATTRIBUTES = ["x", "k", "y", "s", "f", "v", "n", "ts", "id", "type", "arrival"]
FUNCTIONS = ["COUNT", "SUM", "AVG", "MIN", "MAX", "FIRST", "LAST", "PREV", "ABS", "CORR"]
UNITS = ["ns", "ms", "s", "min", "weeks"]
PIECES = [
    *"()[]{},;.:+-*/%!|=<>$'\"\\#\n\0é²٣\ufeff\ud800", "--", ":=", "$k", "a", "b", "A", "B", "ANY",
    "NOT", "AND", "OR", "IN", "IS NULL", "TRUE", "NULL", "SEQ(", "SET(", "EACH", "NEXT", "last",
    "FROM", "FROM EVERY", "UNTIL B z", "EVENTS", "CONSUME ALL", "a.v", "a.s", "z.x", "PREV(a.x)",
    "COUNT(a)", '"a b"', "",
]  # fmt: skip
_APT_NAMES = {
    "duration": ["s"], "number": ["s"], "call": FUNCTIONS, "rule_aggregate": FUNCTIONS[:5],
    "attribute": ["A", "x"], "constraint": ["x", "k"], "within": ["A"], "selector": ["A"],
}  # fmt: skip


def _words(*choices):
    return st.sampled_from([f" {word} " for words in choices for word in words])


@cache
def _grammar():
    """Each rule's expansions, the shallowest first, and each terminal's spellings.

    Hypothesis's `from_lark` takes a tenth of a second a text here, and its names are noise.
    """
    lark = Lark(files("cepsim.query").joinpath("grammar.lark").read_text("utf-8"), parser="lalr")
    spellings = {terminal.name: [terminal.pattern.value] for terminal in lark.terminals} | {
        "NAME": ["A", "B", "a", "b", "x", "s", "min", "SUM", "COUNT"],
        "QUOTED": ['"A"', '"a"', '"x"', '"a b"'],
        "NUMBER": NUMBERS[:5] * 8 + NUMBERS,
        "STRING": STRINGS,
        "PARAMETER": ["$k", "$t"],
    }
    expansions = defaultdict(list)
    waiting = sorted(lark.rules, key=lambda rule: len(rule.expansion))
    while waiting:
        known = spellings.keys() | expansions.keys()
        for rule in [x for x in waiting if all(each.name in known for each in x.expansion)]:
            symbols = [each.name for each in rule.expansion]
            expansions[rule.origin.name].append((rule.alias or rule.origin.name, symbols))
            waiting.remove(rule)
    expansions["_simple"][:0] = [("_simple", ["attribute"])]
    expansions["types"][:0] = [("types", ["name"])] * 3  # ANY with no variable is an error
    return expansions, spellings


@st.composite
def derived(draw):
    """Whole files, as the grammar allows them."""
    (expansions, spellings), choices, words = _grammar(), Choices(draw, 64), []
    wildness = choices.pick([0.1, 0.3, 0.6, 0.9])

    def derive(symbol, parents):
        if symbol in spellings:
            apt = _APT_NAMES.get(parents[-2 if parents[-1] == "name" else -1], [])
            words.append(choices.pick(apt * 9 * (symbol == "NAME") + spellings[symbol]))
            return
        depth = len(parents)
        is_free = depth < 4 or (depth < 30 and len(words) < 80 and choices.chance(wildness))
        name, symbols = choices.pick(expansions[symbol]) if is_free else expansions[symbol][0]
        for each in symbols:
            derive(each, (*parents, name))

    derive(choices.pick(["pattern_query", "rule", "start"]), ("", ""))
    return " ".join(words)


def _expressions(leaves):
    constants = _words(NUMBERS, STRINGS, ["TRUE"], [f"2 {unit}" for unit in UNITS])
    binary = _words("+-*/%<>=", ["!=", "<="])
    return st.recursive(
        leaves | leaves | constants,
        lambda inner: (
            st.builds("({}{}{})".format, inner, binary, inner)
            | st.builds("{}({})".format, _words(["-", "ABS"]), inner)
            | st.builds("CORR({}, {})".format, inner, inner)
        ),
        max_leaves=4,
    )


def in_frames():
    """Sound queries around expressions of any kind, which reach the type checks and the kernels."""
    names = st.sampled_from(["x", "y", "k", "ts"] * 3 + ATTRIBUTES)
    plain = st.builds("{}.{}".format, st.sampled_from("aac"), names)
    value = _expressions(plain | st.builds("{}(b.{})".format, _words(FUNCTIONS[1:7]), names))
    test = st.builds("{}{}{}".format, plain, _words("<>=", ["!="]), value)
    test |= st.builds("{} NOT IN ({}) OR {} IS NULL".format, value, value, plain)
    test |= st.builds("PREV(b.{}) < b.{} AND z.{} = {}".format, names, names, names, value)
    size = st.builds("{}{}".format, _words(["5"] * 20, NUMBERS), _words(["", "s", "s"] * 2, UNITS))
    window = size | size | st.builds("{} FROM EVERY {}".format, size, size) | st.just("9 EVENTS")
    pattern = st.builds(
        "PATTERN SEQ(A a, B+ b, !A z, OR(C c, A d)) {} WHERE {} WITHIN {} RETURN {} AS r".format,
        st.just("") | names.map("PARTITION BY {}".format), test, window, value,
    )  # fmt: skip
    total = st.builds("{}(B().{} between A and C)".format, _words(FUNCTIONS[1:5]), names)
    read = st.builds("{}.{}".format, st.sampled_from("CCA"), names) | st.just("$k")
    rule = st.builds(
        "define R(r: int) from C({}=$k) and each A({} > {}) within {} from C where r = {}".format,
        names, names, _expressions(read), size, _expressions(read | total),
    )  # fmt: skip
    return pattern | rule


@st.composite
def damaged(draw):
    """A generated query with words changed, dropped or added, or cut at any character."""
    words = draw(strategies.queries()).replace("(", " ( ").replace(")", " ) ").split()
    for _ in range(draw(st.integers(1, 2))):
        at = draw(st.integers(0, len(words) - 1))
        new = draw(_words(words) | _words(PIECES, NUMBERS, STRINGS, UNITS) | st.text(max_size=2))
        words[at : at + draw(st.integers(0, 1))] = [new]
    text = " ".join(words)
    return text[: draw(st.integers(0, len(text)))] if draw(st.integers(0, 9)) == 9 else text
