"""DuckDB as a peer: tuned SQL for six of the workloads, on two threads.

Timed: planning and running one statement that stores each match's ids and values. The rows are not
put in cepsim's order, which favours DuckDB. The SQL takes the stream to be in order, with no nulls.
"""

import time

import duckdb
import numpy as np
import pyarrow as pa

# Time buckets turn a window into a hash join. With buckets as wide as the window, the
# rest of a match lies in the opener's bucket or the next. So an opener is listed under
# its own bucket, and any later event under its own and the one before.


def opener(kind: str, window: int, where: str = "true", table: str = "ev") -> str:
    return f"(SELECT *, ts // {window} AS bucket FROM {table} WHERE type = '{kind}' AND {where})"


def later(kind: str, window: int, where: str = "true", table: str = "ev") -> str:
    rows = f"FROM {table} WHERE type = '{kind}' AND {where}"
    return (
        f"(SELECT *, ts // {window} AS bucket {rows} UNION ALL SELECT *, ts // {window} - 1 {rows})"
    )


def follows(var: str, previous: str, window: int) -> str:
    """`var` comes after `previous`, inside the window that `a` opened."""
    return f"{var}.bucket = a.bucket AND {var}.id > {previous}.id AND {var}.ts <= a.ts + {window}"


def room(step: int) -> str:
    """unkeyed-any climbs by more than 200 three times, which bounds x at each step (0 to 3)."""
    return (
        f"x >= (SELECT min(x) FROM ev) + {201 * step}"
        f" AND x <= (SELECT max(x) FROM ev) - {201 * (3 - step)}"
    )


SQL = {
    # SEQ(A a, B b, C c) PARTITION BY key WHERE a.x < b.x AND b.x < c.x WITHIN 6000
    "keyed-any": f"""
        SELECT a.id AS a, b.id AS b, c.id AS c
        FROM {opener("A", 6000)} a
        JOIN {later("B", 6000)} b ON b.key = a.key AND {follows("b", "a", 6000)} AND a.x < b.x
        JOIN {later("C", 6000)} c ON c.key = a.key AND {follows("c", "b", 6000)} AND b.x < c.x""",
    # SEQ(A a, !B b, C c) PARTITION BY key WHERE b.x > a.x AND c.x > a.x WITHIN 10000
    "negation": f"""
        SELECT p.a, p.c
        FROM (SELECT a.id AS a, c.id AS c, a.key, a.bucket, a.x
              FROM {opener("A", 10000)} a
              JOIN {later("C", 10000)} c
                ON c.key = a.key AND {follows("c", "a", 10000)} AND c.x > a.x) p
        ANTI JOIN {later("B", 10000)} b
          ON b.key = p.key AND b.bucket = p.bucket AND b.id > p.a AND b.id < p.c AND b.x > p.x""",
    # SEQ(A a, B b, C c, D d), each x more than 200 above the one before, WITHIN 100
    "unkeyed-any": f"""
        SELECT a.id AS a, b.id AS b, c.id AS c, d.id AS d
        FROM {opener("A", 100, room(0))} a
        JOIN {later("B", 100, room(1))} b ON {follows("b", "a", 100)} AND b.x > a.x + 200
        JOIN {later("C", 100, room(2))} c ON {follows("c", "b", 100)} AND c.x > b.x + 200
        JOIN {later("D", 100, room(3))} d ON {follows("d", "c", 100)} AND d.x > c.x + 200""",
    # SEQ(A a, B b, C c, D d), every x < 200, WITHIN 100. The big table is scanned once.
    "filter-only": f"""
        WITH small AS MATERIALIZED (
            SELECT id, ts, type FROM ev WHERE x < 200 AND type <= 'D'::kind)
        SELECT a.id AS a, b.id AS b, c.id AS c, d.id AS d
        FROM {opener("A", 100, table="small")} a
        JOIN {later("B", 100, table="small")} b ON {follows("b", "a", 100)}
        JOIN {later("C", 100, table="small")} c ON {follows("c", "b", 100)}
        JOIN {later("D", 100, table="small")} d ON {follows("d", "c", 100)}""",
    # C, the last B before it, the last A before that, and the sum of x over all such A.
    # A key has few events, so a hash join on the key with max() beat ASOF joins.
    "r5-last": """
        WITH cb AS (
            SELECT c.id AS c, any_value(c.key) AS key, max(b.id) AS b, max(b.ts) AS ts
            FROM ev c JOIN ev b ON b.key = c.key AND b.id < c.id AND b.ts >= c.ts - 100000
            WHERE c.type = 'C' AND b.type = 'B'
            GROUP BY c.id)
        SELECT c, any_value(b) AS b, max(a.id) AS a, any_value(a.key) AS att1, sum(a.x) AS att2
        FROM cb JOIN ev a ON a.key = cb.key AND a.id < cb.b AND a.ts >= cb.ts - 100000
        WHERE a.type = 'A'
        GROUP BY c""",
    # The same with each B and each A. A B's list of A and their sum are worked out once.
    "r5-each": """
        WITH ba AS (
            SELECT b.id AS b, any_value(b.ts) AS ts, any_value(b.key) AS key,
                   list(a.id) AS a_ids, sum(a.x) AS total
            FROM ev b JOIN ev a ON a.key = b.key AND a.id < b.id AND a.ts >= b.ts - 100000
            WHERE b.type = 'B' AND a.type = 'A'
            GROUP BY b.id)
        SELECT c.id AS c, ba.b, unnest(a_ids) AS a, c.key AS att1, total AS att2
        FROM ba JOIN ev c ON c.key = ba.key AND ba.b < c.id AND ba.ts >= c.ts - 100000
        WHERE c.type = 'C'""",
}


class DuckDb:
    """A database whose table `ev` holds the events in compact column types."""

    def __init__(self, events: pa.Table) -> None:
        self._database = duckdb.connect(config={"threads": 2, "preserve_insertion_order": False})
        self._database.register("source", events.append_column("id", [np.arange(len(events))]))
        self._database.execute("CREATE TYPE kind AS ENUM ('A', 'B', 'C', 'D', 'E', 'F', 'G', 'H')")
        self._database.execute(
            "CREATE TABLE ev AS SELECT id::INT AS id, ts::INT AS ts, type::kind AS type,"
            " key::INT AS key, x::INT AS x FROM source"
        )

    def run(self, name: str) -> tuple[float, int]:
        """Seconds, and the number of matches."""
        started = time.perf_counter()
        created = self._database.execute(f"CREATE TEMP TABLE matches AS {SQL[name]}").fetchall()
        seconds = time.perf_counter() - started
        self._database.execute("DROP TABLE matches")
        return seconds, created[0][0]
