"""Runs the examples in the manual.

A block whose first line is a comment with a file name is saved as that file. Other Python blocks
are run, `sql` blocks are parsed, and each `$ cepsim` line of a `console` block is run.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from cepsim.query.read import read_queries
from tests.support import EXAMPLES, ROOT

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if re.search("```(sql|python|console)", page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, cli):
    text = page.read_text().replace("cepsim/examples", str(EXAMPLES))
    names = {"__name__": "example"}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"(?:#|--) (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
            if file[1].startswith("test_"):
                subprocess.run([sys.executable, "-P", "-m", "pytest", "-q", file[1]], check=True)
        elif language == "python":
            exec(code, names)
        elif language == "sql":
            read_queries(code)
        elif language == "console":
            for line in re.findall(r"^\$ cepsim (.*)", code.replace("\\\n", ""), re.MULTILINE):
                status, out, error = cli(*shlex.split(line, comments=True))
                assert status == ("exits with 1" in line), out + error
                assert "This is a race" in out or "dispatch.py:" not in line
