"""From a text to checked outlines."""

from cepsim.query.outline import Outline
from cepsim.query.parse import parse
from cepsim.query.patterns import outline_pattern
from cepsim.query.rules import outline_rule
from cepsim.query.syntax import Query, Rule


def outline_of(query: Query) -> Outline:
    return outline_rule(query) if isinstance(query, Rule) else outline_pattern(query)


def read_queries(text: str, name: str = "query") -> tuple[Outline, ...]:
    return tuple(map(outline_of, parse(text, name)))
