"""Each command that the manual or the Makefile names exists, and each link resolves."""

import argparse
import importlib
import itertools
import pkgutil
import re
import runpy
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from cepsim.cli.common import with_spark_values
from cepsim.cli.main import app
from cepsim.refusals import SEQUENTIAL
from cepsim.sim.registry import REAL_ENGINES, engine_names
from tests import manual
from tests.support import ROOT

COMMANDS = typer.main.get_command(app).commands
MAKEFILE = (ROOT / "Makefile").read_text()
PLACEHOLDER = re.compile(r"\[?[A-Z]+(\.\w+)?\]?|\.\.\.")
each_page = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)


def check_cepsim(name, *arguments, is_whole):
    """In a sentence, a command may lack its arguments."""
    if PLACEHOLDER.fullmatch(name) or name in ("--help", "--version"):
        return
    command = COMMANDS[name]
    flags = {word.partition("=")[0] for word in arguments if re.match("--?[a-z]", word)}
    assert flags <= {"--help"} | {flag for each in command.params for flag in each.opts}
    for flag, value in itertools.pairwise(arguments):
        if flag == "--engine" and not PLACEHOLDER.fullmatch(value) and ":" not in value:
            assert value in {*SEQUENTIAL, *engine_names(), *REAL_ENGINES}
    if is_whole:
        command.make_context(name, with_spark_values(list(arguments)))


def check_make(*arguments):
    for word in arguments:
        variable, equals, _ = word.partition("=")
        assert re.search(rf"(?m)^{variable} \?=" if equals else rf"(?m)^{word}:", MAKEFILE)


class Parsed(Exception):
    pass


def check_module(name, *arguments):
    """Runs it as far as the reading of its arguments."""
    is_package = find_spec(name).submodule_search_locations
    source = Path(find_spec(f"{name}.__main__" if is_package else name).origin).read_text()
    assert is_package or '__name__ == "__main__"' in source
    if not re.search(r"parse_args\(\)|run_parts\(", source):
        assert not arguments, "It has no argparse parser to check them with."
        importlib.import_module(name)
        return
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        raise Parsed(parse_args(parser))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed):
        patch.setattr(sys, "argv", [name, *(x for x in arguments if not PLACEHOLDER.fullmatch(x))])
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        patch.delitem(sys.modules, name, raising=False)
        runpy.run_module(name, run_name="__main__")


def check_pip(*arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for word in arguments:
        assert not word.endswith(".txt") or (ROOT / word).is_file()
        assert set(re.findall(r"\[(\w+)\]", word)) <= project["optional-dependencies"].keys()


def check_command(line, is_whole=True):
    try:
        match manual.words_of(line):
            case ["cepsim", *arguments]:
                check_cepsim(*arguments, is_whole=is_whole)
            case ["make", *arguments]:
                check_make(*arguments)
            case ["python" | "python3", "-m", "venv", _] | ["export" | "source" | "cd", _]:
                pass
            case ["python" | "python3", "-m", *arguments]:
                check_module(*arguments)
            case ["pip", "install", *arguments]:
                check_pip(*arguments)
            case _:
                raise AssertionError("No test knows this program.")
    except (Exception, SystemExit) as error:
        raise AssertionError(f"{line}: {error!r}") from error


@each_page
def test_commands_exist_and_take_their_arguments(page):
    for language, code in manual.blocks(page):
        for line in manual.command_lines(language, code):
            check_command(line)
    for span in manual.inline(page, "code_inline"):
        # The changelog also names what is gone.
        if re.match(r"(cepsim|make|python3?|pip) ", span.content) and page.name != "CHANGELOG.md":
            check_command(span.content, is_whole=False)


def test_the_makefile_s_scripts_take_their_arguments():
    defaults = dict(re.findall(r"(?m)^(\w+) \?= (.*)", MAKEFILE))
    scripts = re.findall(r"-m ((?:experiments|tests)\..*)", MAKEFILE)
    assert len(scripts) > 10
    for script in scripts:
        check_command("python -m " + re.sub(r"\$\((\w+)\)", lambda x: defaults[x[1]], script))


@pytest.mark.parametrize(
    "line",
    [
        "cepsim walk", "cepsim run q e --nothing", "cepsim run q e --cores many", "cepsim run q",
        "cepsim run q e --engine none", "make nothing", "make test NOTHING=1", "pip install '.[x]'",
        "python -m experiments.nothing", "python -m tests.installs --nothing", "unknown",
    ],
)  # fmt: skip
def test_a_wrong_command_is_noticed(line):
    with pytest.raises(AssertionError):
        check_command(line)


def anchors(page):
    """As GitHub makes them."""
    tokens = manual.tokens(page)
    pairs = itertools.pairwise(tokens)
    headings = (text.content for tag, text in pairs if tag.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    links = [token.attrs["href"] for token in manual.inline(page, "link_open")]
    links += [token.attrs["src"] for token in manual.inline(page, "image")]
    for link in (link for link in links if "://" not in link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {token.attrs["href"] for token in manual.inline(ROOT / "README.md", "link_open")}
    assert {manual.name_of(page) for page in ROOT.glob("docs/*.md")} <= linked


@pytest.mark.parametrize(
    ("row", "constant"),
    [
        ("a file's length", "query.limits.MAX_CHARACTERS"),
        ("nesting", "query.limits.MAX_NESTING"),
        ("variables", "query.limits.MAX_VARIABLES"),
        ("alternatives", "query.limits.MAX_ALTERNATIVES"),
        ("alternatives", "query.limits.MAX_FLAT_STEPS"),
        ("a file's steps", "query.limits.MAX_TERMS"),
        ("a repeat count", "query.limits.MAX_REPEAT"),
        ("cores", "task.MAX_CORES"),
        ("[matches]", "task.MAX_MATCH_MB"),
        ("points", "spark.sweep.grid.MAX_POINTS"),
        ("an experiment file", "spark.sweep.spelling.MAX_BYTES"),
        ("a sweep's template", "spark.sweep.template.MAX_STEPS"),
    ],
)
def test_the_stated_limits_are_the_code_s(row, constant):
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    stated = next(line for line in lines if line.startswith(f"| {row}"))
    assert re.search(rf" {pkgutil.resolve_name(f'cepsim.{constant}'):,},? ", stated)
