"""Ways in which valid queries and events are probably not what the user meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cepsim.errors import did_you_mean
from cepsim.events.table import SHADOWED_PREFIX, EventTable
from cepsim.query.outline import Outline, attributes, roles


def doubts(queries: Sequence[Outline], events: EventTable) -> Iterator[str]:
    read = {name.text for query in queries for name in attributes(query)}
    for name in ("ts", "type", "id"):
        hidden = SHADOWED_PREFIX + name
        if name in read and (hidden in events.columns or hidden in events.unusable):
            yield f"'{name}' is not your column of that name. That one is '{hidden}'."
    named = [name for query in queries for role in roles(query) for name in role.types or ()]
    spellings = defaultdict(list)
    for name in events.types:
        spellings[name.strip().casefold()].append(name)
    for name in dict.fromkeys(named if len(events) else ()):
        if name not in events.types:
            yield f"No event has type '{name}'. {did_you_mean(name, events.types, 'types')}"
        elif alike := [each for each in spellings[name.strip().casefold()] if each not in named]:
            yield f"Some events have type '{alike[0]}', which is not the query's '{name}'."
