"""The nine benchmark workloads. Every stream has one event a tick, in order."""

from typing import NamedTuple

import pyarrow as pa

import cepsim


class Workload(NamedTuple):
    events: int
    types: str
    keys: int
    matches: int  # with seed 1
    query: str

    def stream(self, seed: int = 1, scale: float = 1) -> pa.Table:
        count = int(self.events * scale)
        return cepsim.generate("uniform", count, seed, types=self.types, keys=self.keys)


def r5(policy: str, window: int = 100_000, name: str = "CE") -> str:
    """The CDP paper's rule R5."""
    return f"""define {name}(att1: int, att2: int)
        from C(key=$x) and {policy} B(key=$x) within {window} from C
                       and {policy} A(key=$x) within {window} from B
        where att1=$x and att2=Sum(A(key=$x).x within {window} from B)"""


WORKLOADS = {
    "keyed-any": Workload(
        2_000_000, "ABC", 1000, 219_952,
        "PATTERN SEQ(A a, B b, C c) PARTITION BY key WHERE a.x < b.x AND b.x < c.x WITHIN 6000",
    ),
    "keyed-next": Workload(
        2_000_000, "ABCDE", 1000, 236_384,
        """PATTERN SEQ(A a, B b, C c, D d, E e) PARTITION BY key
        WHERE b.x > a.x AND d.x < c.x WITHIN 40000 SELECT FIRST""",
    ),
    "negation": Workload(
        2_000_000, "ABC", 1000, 474_052,
        "PATTERN SEQ(A a, !B b, C c) PARTITION BY key WHERE b.x > a.x AND c.x > a.x WITHIN 10000",
    ),
    "kleene": Workload(
        1_000_000, "ABC", 1000, 248_448,
        """PATTERN SEQ(A a, B+ b, C c) PARTITION BY key
        WHERE b.x > PREV(b.x) AND b.x > a.x AND c.x < a.x WITHIN 8000""",
    ),
    "unkeyed-any": Workload(
        1_000_000, "ABCDEFGH", 1, 42_498,
        """PATTERN SEQ(A a, B b, C c, D d)
        WHERE b.x > a.x + 200 AND c.x > b.x + 200 AND d.x > c.x + 200 WITHIN 100""",
    ),
    "filter-only": Workload(
        2_000_000, "ABCDEFGH", 1, 127_189,
        """PATTERN SEQ(A a, B b, C c, D d)
        WHERE a.x < 200 AND b.x < 200 AND c.x < 200 AND d.x < 200 WITHIN 100""",
    ),
    "r5-last": Workload(1_000_000, "ABC", 50_000, 71_690, r5("last")),
    "r5-each": Workload(1_000_000, "ABC", 50_000, 133_186, r5("each")),
    "q1-consume": Workload(
        3_000_000, "Q", 3000, 5_527,
        """PATTERN SEQ(Q lead, Q{80} rise) WHERE lead.key < 16 AND lead.x >= 500 AND rise.x >= 500
        WITHIN 8000 EVENTS SELECT FIRST CONSUME ALL""",
    ),
}  # fmt: skip

# The same questions in other words.
REWORDINGS = {
    "keyed-any": """PATTERN SEQ(A a, B b, C c)
        WHERE a.key = b.key AND c.key = b.key AND b.x > a.x AND c.x > b.x WITHIN 6000""",
    "negation": """PATTERN SEQ(A a, !B b, C c)
        WHERE b.key = a.key AND a.key = c.key AND a.x < b.x AND a.x < c.x WITHIN 10000""",
    "unkeyed-any": """PATTERN SEQ(A a, B b, C c, D d)
        WHERE b.x - a.x > 200 AND c.x - 200 > b.x AND 201 + c.x <= d.x WITHIN 100""",
    "filter-only": """PATTERN SEQ(A a, B b, C c, D d)
        WHERE 200 > a.x AND b.x <= 199 AND NOT c.x >= 200 AND d.x < 2 * 100 WITHIN 100""",
    "r5-last": """define CE(att1: int, att2: int)
        from C() and last B(key=C.key) within 100000 from C
                 and last A(key=B.key) within 100000 from B
        where att1=C.key and att2=Sum(A(key=C.key).x within 100000 from B)""",
}
