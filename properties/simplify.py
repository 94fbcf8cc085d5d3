"""Shorter texts of a query, each with one piece cut out. Many of them will not be valid."""

import re
from collections.abc import Iterator
from dataclasses import fields

from cepsim.query.parse import parse
from cepsim.query.syntax import Node

_BEFORE = re.compile(
    r"(,|;|\bAND|\bOR|\bWHERE|\bRETURN|\bPARTITION BY|\bCONSUME)\s*$", re.IGNORECASE
)
_AFTER = re.compile(r"\s*(,|;|AND\b|OR\b)\s*", re.IGNORECASE)


def _nodes(item: object) -> Iterator[Node]:
    if isinstance(item, Node):
        yield item
        item = tuple(getattr(item, field.name) for field in fields(item) if field.name != "at")
    if isinstance(item, tuple):
        for child in item:
            yield from _nodes(child)


def shorter_queries(text: str) -> Iterator[str]:
    """The largest cuts come first."""
    # A rule's values can go only together with their declarations.
    without_values = re.sub(r"(define \w+\()[^)]+(\)[^;]*?)\nwhere [^\n;]*", r"\1\2", text)
    if without_values != text:
        yield without_values
    cuts = {match.span() for match in re.finditer(r"\n[^\n;]*|\b(FIRST|NEXT|EACH) ", text)}
    for node in _nodes(tuple(parse(text))):
        start, end = node.at.start, node.at.end
        if after := _AFTER.match(text, end):
            cuts.add((start, after.end()))
        elif before := _BEFORE.search(text, 0, start):
            cuts.add((len(text[: before.start()].rstrip()), end))
        else:
            cuts.add((len(text[:start].rstrip()), end))
    for start, end in sorted(cuts, key=lambda cut: (cut[0] - cut[1], cut)):
        yield text[:start] + text[end:]
