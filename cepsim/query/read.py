"""From a text to checked outlines."""

from cepsim.query.outline import Outline
from cepsim.query.parse import parse
from cepsim.query.patterns import outline_pattern
from cepsim.query.rules import outline_rule
from cepsim.query.syntax import Rule


def read_queries(text: str, name: str = "query") -> tuple[Outline, ...]:
    return tuple(
        outline_rule(query) if isinstance(query, Rule) else outline_pattern(query)
        for query in parse(text, name)
    )
