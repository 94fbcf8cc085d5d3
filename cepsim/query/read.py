"""From a text to checked outlines."""

from cepsim.query.limits import Terms
from cepsim.query.outline import Outline
from cepsim.query.parse import parse
from cepsim.query.patterns import outline_pattern
from cepsim.query.rules import outline_rule
from cepsim.query.syntax import Query, Rule


def outline_of(query: Query, terms: Terms | None = None) -> Outline:
    if isinstance(query, Rule):
        return outline_rule(query)
    return outline_pattern(query, terms or Terms())


def read_queries(text: str, name: str = "query") -> tuple[Outline, ...]:
    terms = Terms()
    return tuple(outline_of(query, terms) for query in parse(text, name))
