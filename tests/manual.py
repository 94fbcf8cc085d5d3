"""The manual's pages, taken apart."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support import EXAMPLES, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), EXAMPLES / "README.md"])


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    """Each fenced block's language and text."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def inline(page, kind):
    return [child for token in tokens(page) for child in token.children or () if child.type == kind]


def command_lines(language, code):
    """In a `console` block they start with `$`, and the rest is output."""
    prompt = {"console": r"\$ ", "sh": ""}.get(language)
    found = re.findall(rf"(?m)^{prompt}([^#\s].*)", code.replace("\\\n", ""))
    return [] if prompt is None else found


def words_of(line):
    """Without variables that are set for it, and without the folder that its program is in."""
    words = shlex.split(line, comments=True)
    while words and re.match(r"\w+=", words[0]):
        words.pop(0)
    return words and [Path(words[0]).name, *words[1:]]


def needs_a_cluster(line):
    return "spark://" in line
