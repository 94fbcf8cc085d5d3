"""A shop's event stream, and a query for each feature of the language.

Unlike the nine workloads it has bursts, rare types, sparse and skewed keys, floats, nulls and text.
"""

import numpy as np
import pyarrow as pa

TYPES = {"View": 0.4, "Cart": 0.25, "Pay": 0.2, "Refund": 0.1, "Logout": 0.04999, "Ban": 0.00001}
_HISTORY = 8


def stream(events: int, users: int = 5000, seed: int = 1, history: bool = False) -> pa.Table:
    """About one event a tick. `payee` is another user, and `history` a list of eight numbers."""
    random = np.random.default_rng(seed)

    def skewed(count: int) -> np.ndarray:
        return (count * random.random(events) ** 1.2).astype(np.int64)

    def named(word: str, count: int) -> pa.Array:
        return pa.array([f"{word}{number}" for number in range(count)]).take(skewed(count))

    accounts = random.integers(2**53, size=users)
    prices = random.lognormal(3, 1, events).round(2)
    columns = {
        "ts": random.geometric(0.5, events).cumsum() - np.arange(events),
        "type": pa.array(TYPES).take(random.choice(len(TYPES), events, p=list(TYPES.values()))),
        "user": accounts[skewed(users)],
        "payee": accounts[skewed(users)],
        "item": skewed(100_000),
        "count": random.geometric(0.3, events),
        "price": pa.array(prices, mask=random.random(events) < 0.01),
        "country": named("country", 200),
        "device": named("device", 20_000),
    }
    if history:
        items = random.normal(size=events * _HISTORY)
        columns["history"] = pa.LargeListArray.from_arrays(np.arange(events + 1) * _HISTORY, items)
    return pa.table(columns)


def _listed(template: str, count: int, separator: str = ", ") -> str:
    return separator.join(template.format(number * 7 + 3) for number in range(count))


def many_rules(count: int) -> str:
    """Each watches its own hundred items."""
    return ";".join(
        f"""define R{n}() from Pay(user=$u, item>={100 * n}, item<{100 * n + 100})
        and last Cart(user=$u, item>={100 * n}, item<{100 * n + 100}) within 20000 from Pay"""
        for n in range(count)
    )


_PAIR = "PATTERN SEQ(Cart a, Pay b) PARTITION BY user"
SEQUENCE = """PATTERN SEQ(View a, Cart b, Pay c) PARTITION BY user
    WHERE b.price > a.price AND c.price > b.price WITHIN 20000"""
RETURNING = f"""{_PAIR} WHERE b.price > a.price WITHIN 10000
    RETURN b.price * b.count - a.price AS gain, b.ts - a.ts AS wait, a.country AS country"""
EVERY_PAIR = f"{_PAIR} WITHIN 100000"
RUN = """PATTERN SEQ(Refund a, View+ b, Pay c) PARTITION BY user
    WHERE c.price > AVG(b.price) AND COUNT(b) >= 2 WITHIN 50000 SELECT FIRST
    RETURN SUM(b.count) AS total, MAX(b.price) AS dearest"""

FEATURES = {
    "sequence": SEQUENCE,
    "SET": """PATTERN SET(Cart a, Pay b, Refund c) PARTITION BY user
        WHERE b.price > a.price AND c.price > b.price WITHIN 20000""",
    "SET, FIRST": """PATTERN SEQ(Refund a, SET(View b, Cart c, Pay d)) PARTITION BY user
        WITHIN 50000 SELECT FIRST""",
    "OR": """PATTERN SEQ(Cart a, OR(Pay b, SEQ(View c, Refund d), Logout e)) PARTITION BY user
        WHERE b.price > a.price AND d.price > c.price WITHIN 10000""",
    "NEXT": "PATTERN SEQ(View a, Cart b, Pay c) PARTITION BY user WITHIN 20000 SELECT NEXT",
    "CORR": f"{_PAIR} WHERE CORR(a.history, b.history) > 0.7 WITHIN 20000",
    "strings": """PATTERN SEQ(Cart a, Pay b) PARTITION BY device
        WHERE b.country < a.country AND a.country != 'country7' WITHIN 50000""",
    "two keys": "PATTERN SEQ(Cart a, Pay b) PARTITION BY user, country WITHIN 100000",
    "arithmetic": f"""{_PAIR} WHERE a.price * a.count > 50
        AND ABS(b.price - a.price) / a.price < 0.1 WITHIN 20000""",
    "IN, 100 numbers": f"{_PAIR} WHERE a.item IN ({_listed('{}', 100)}) WITHIN 20000",
    "NOT IN, 1,000 strings": f"""{_PAIR}
        WHERE a.device NOT IN ({_listed("'device{}'", 1000)}) WITHIN 5000""",
    "100 equalities with OR": f"{_PAIR} WHERE {_listed('a.item = {}', 100, ' OR ')} WITHIN 20000",
    "count windows": f"{_PAIR} WHERE b.price > a.price WITHIN 5 EVENTS",
    "tumbling windows": f"{_PAIR} WHERE b.price > a.price WITHIN 20000 FROM EVERY 20000",
    "hopping windows": f"{_PAIR} WHERE b.price > 50 * a.price WITHIN 20000 FROM EVERY 200",
    "FROM": """PATTERN SEQ(Cart a, Pay b) PARTITION BY user WHERE b.price > o.price
        WITHIN 20000 FROM Refund o""",
    "UNTIL": f"{_PAIR} WHERE b.price > 5 * a.price UNTIL Logout z",
    "UNTIL with an equality": """PATTERN SEQ(Refund a, Pay b)
        WHERE b.payee = a.user AND z.user = a.user WITHIN 20000 UNTIL Logout z""",
    "RETURN": RETURNING,
    "repetition": """PATTERN SEQ(Cart a, View{2,4} b, Pay c) PARTITION BY user
        WHERE b.price > PREV(b.price) WITHIN 15000""",
    "aggregates of a run": RUN,
    "consumption": f"{_PAIR} WHERE b.price > a.price WITHIN 50000 SELECT FIRST CONSUME ALL",
    "consumption, no key": """PATTERN SEQ(Cart a, Pay b) WHERE b.price > a.price
        WITHIN 1000 SELECT FIRST CONSUME ALL""",
    "negation": "PATTERN SEQ(Cart a, !Pay b) PARTITION BY user WITHIN 50000",
    "negation with an equality": """PATTERN SEQ(Refund a, !Pay b, Logout c)
        WHERE b.item = a.item AND c.user = a.user WITHIN 10000""",
    "equality of two attributes": "PATTERN SEQ(Pay a, Pay b) WHERE b.user = a.payee WITHIN 10000",
    "equality of some steps": """PATTERN SEQ(Refund a, Logout b, Pay c)
        WHERE c.item = a.item AND b.price > a.price WITHIN 500""",
    "rare comparison": """PATTERN SEQ(Refund a, Pay b) WHERE b.price > a.price + 1000
        WITHIN 20000 SELECT FIRST""",
    "rare last step": "PATTERN SEQ(Refund a, Logout b, Refund c, Ban d) WITHIN 400",
    "rule": """define R(spent: double) from Pay(user=$u)
        and last Cart(user=$u, price<Pay.price) within 20000 from Pay
        and not Refund(user=$u) between Cart and Pay where spent=Pay.price""",
    "rule with two keys": """define R() from Refund(user=$u, item=$i)
        and last Pay(user=$u) within 20000 from Refund
        and not View(item=$i) within 20000 from Refund""",
    "rule, whole-number aggregates": """define R(most: int) from Refund()
        and 3.4 < Avg(Pay().count within 10000 from Refund)
        where most=Max(Pay().count within 10000 from Refund)""",
    "rule, float aggregate": """define R() from Refund()
        and 36 < Avg(Pay().price within 10000 from Refund)""",
    "100 rules": many_rules(100),
}

# Queries whose matches hardly grow with the window's length, which is the gap in each.
LENGTHENED = {
    "equality": "PATTERN SEQ(Pay a, Pay b) WHERE b.user = a.payee AND b.count > 25 WITHIN {}",
    "two equalities": """PATTERN SEQ(Refund a, Pay b)
        WHERE b.user = a.payee AND b.item = a.item WITHIN {}""",
    "negation": "PATTERN SEQ(Refund a, !Pay b) WHERE b.payee = a.item WITHIN {}",
    "comparison": "PATTERN SEQ(Refund a, Pay b) WHERE b.price > a.price + 9000 WITHIN {}",
    "rare step": "PATTERN SEQ(View a, Ban b) WHERE b.count > 99 WITHIN {}",
    "hopping windows": f"{_PAIR} WHERE b.count > 99 WITHIN {{}} FROM EVERY 100",
    "last": """define R() from Refund(item=$i)
        and last Pay(payee=$i) within {} from Refund""",
    "Count and Min": """define R() from Refund() and 0 > Count(Pay() within {0} from Refund)
        + Min(Pay().price within {0} from Refund)""",
}
# The same number of events in fewer, longer runs.
LONG_RUNS = """PATTERN SEQ(ANY a, View+ b, Pay c) WHERE a.id % {0} = 0 AND c.count > SUM(b.count)
    WITHIN {0} EVENTS SELECT FIRST"""
