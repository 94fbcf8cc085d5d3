"""Result files as other programs and spreadsheets save them."""

import gzip
import json

import pytest

import cepsim
from cepsim.results.reading import ResultFile

MATCHES = [
    {"query": "q", "window": 1, "events": {"a": 1, "b": [2, 3]},
     "values": {"gain": -1.5, "ok": True, "at": "2024-03-14T09:05:00Z"}},
    {"query": "q", "window": 4, "events": {"b": [4]}, "values": {"ok": False}},
]  # fmt: skip
CSV = (
    "query;window;events.a;events.b;values.gain;values.ok;values.at\n"
    "q;1;1;[2, 3];-1.5;true;2024-03-14T09:05:00Z\n"
    "q;4;;[4];;false;\n"
)
SAVED_AS = {
    "semicolons": CSV,
    "tabs": CSV.replace(";", "\t"),
    "spaces": CSV.replace(";", "; "),
    "a spreadsheet": "\ufeffMatches\r\n\r\n"
    + CSV.replace("1.5", "1,5").replace("true", "TRUE").replace("query", "Query") + " \n;;;;;;\n",
    "pandas": CSV.replace(";1;[", ";1.0;[").replace("T09:05:00Z", " 10:05:00+01:00"),
    "all in quotes": "".join('"' + line.replace(";", '","') + '"\n' for line in CSV.splitlines()),
    "an array": json.dumps(MATCHES, indent=2),
    "nulls": "\n".join(json.dumps(x | {"events": {"a": None} | x["events"]}) for x in MATCHES),
}  # fmt: skip


def difference(tmp_path, content):
    (path := tmp_path / "result").write_bytes(content)
    return cepsim.first_difference(MATCHES, ResultFile(str(path)))


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_same_matches(tmp_path, form):
    content = SAVED_AS[form].encode()
    assert difference(tmp_path, content) is None
    assert difference(tmp_path, gzip.compress(content)) is None
    assert difference(tmp_path, content.replace(b":05:", b":06:")).kind == "values"
    assert difference(tmp_path, content.replace(b"-1", b"-2")).kind == "values"


def test_a_row_cut_short_is_an_error(tmp_path):
    with pytest.raises(cepsim.CepsimError, match=r"expected 7 cells.*'q;4'"):
        difference(tmp_path, CSV.encode().partition(b";;")[0])
