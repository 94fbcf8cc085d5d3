"""From a text to checked outlines."""

from cepsim.query.limits import Terms
from cepsim.query.outline import Outline
from cepsim.query.parse import parse
from cepsim.query.patterns import outline_pattern
from cepsim.query.rules import outline_rule
from cepsim.query.syntax import Query, Rule


def outline_of(query: Query, terms: Terms | None = None) -> Outline:
    return outline_rule(query) if isinstance(query, Rule) else outline_pattern(query, terms)


def read_queries(text: str, name: str = "query") -> tuple[Outline, ...]:
    terms = Terms()
    return tuple(outline_of(query, terms) for query in parse(text, name))
