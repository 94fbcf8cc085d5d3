"""Runs the examples in the manual, page by page and in one folder.

A block whose first line is a comment with a file name is saved as that file. Other Python blocks
are run, and `sql`, `toml` and `json` blocks are parsed. Each `cepsim` line of a `console` or `sh`
block is run unless it needs a cluster, and must exit with 0 unless its comment says "exits with N".
`test_docs_mentions.py` checks the commands that are not run.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pyarrow.parquet
import pytest

from cepsim.query.read import read_queries
from tests.manual import PAGES, blocks, command_lines, name_of, needs_a_cluster, words_of
from tests.support import EXAMPLES

PARSERS = {"sql": read_queries, "toml": tomllib.loads, "json": json.loads, "text": str}


def uses_spark(page):
    starts = r"spark_session|cepsim (sweep (?!.*(--dry-run|--no-spark))|.*--spark)"
    return any(re.search(starts, code) for _, code in blocks(page))


def run_line(line, cli):
    program, *arguments = words_of(line) or [""]
    if program != "cepsim" or needs_a_cluster(line):
        return
    if "POINT" in arguments:  # its digest changes with the code
        at = arguments.index("POINT")
        table = pyarrow.parquet.read_table(Path(arguments[at - 1], "results.parquet"))
        arguments[at] = table["point"][0].as_py()
    status, out, error = cli(*arguments)
    expected = re.search(r"exits with (\d)", line)
    assert status == (int(expected[1]) if expected else 0), f"{line}\n{out}{error}"
    assert "This is a race" in out or "dispatch.py:" not in line


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.xdist_group("spark")] * uses_spark(page))
        for page in PAGES
        if blocks(page)
    ],
    ids=name_of,
)
def test_examples_run(page, cli, request):
    if uses_spark(page):
        request.getfixturevalue("spark")
    names = {"__name__": "example"}
    for language, written in blocks(page):
        code = written.replace("cepsim/examples", str(EXAMPLES))
        if file := re.match(r"(?:#|--) (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
            if file[1].startswith("test_"):
                subprocess.run([sys.executable, "-P", "-m", "pytest", "-q", file[1]], check=True)
        elif language == "python":
            exec(code, names)
        elif language in ("console", "sh"):
            for line in command_lines(language, code):
                run_line(line, cli)
        else:
            PARSERS[language](code)
