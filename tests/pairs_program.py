"""An outside program for `PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 5`: EVENTS [FLAW]."""

import csv
import json
import sys
import time

flaw = "".join(sys.argv[2:])
with open(sys.argv[1], newline="") as file:
    rows = [{"id": number} | row for number, row in enumerate(csv.DictReader(file))]
rows.sort(key=lambda row: (int(row["ts"]), int(row["id"])))
pairs = [
    (int(a["id"]), int(b["id"]))
    for index, a in enumerate(rows)
    for b in rows[index + 1 :]
    if (a["type"], b["type"]) == ("A", "B")
    and a["x"] and b["x"] and int(b["x"]) > int(a["x"])
    and int(b["ts"]) - int(a["ts"]) <= 5 - (flaw == "edge")
]  # fmt: skip
for a, b in reversed(pairs) if flaw == "order" else pairs:
    print(json.dumps({"query": "q1", "window": a, "events": {"a": a, "b": b}}))
if pairs and flaw == "hang":
    time.sleep(60)
if pairs and flaw == "noise":
    print("done")
if pairs and flaw == "crash":
    sys.exit("out of luck")
