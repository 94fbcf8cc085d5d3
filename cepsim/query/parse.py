"""Query text to syntax trees, with errors that say what was expected."""

import difflib
import re
import unicodedata
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Tree, UnexpectedCharacters, UnexpectedToken

from cepsim.cache_folder import cache_folder
from cepsim.errors import CepsimError
from cepsim.query.build import TreeBuilder
from cepsim.query.limits import MAX_CHARACTERS, MAX_NESTING
from cepsim.query.source import Span, Text
from cepsim.query.syntax import Query

_TERMINAL_WORDS = {
    "NAME": "a name",
    "QUOTED": "a name",
    "NUMBER": "a number",
    "STRING": "a 'string'",
    "PARAMETER": "a $parameter",
    "$END": "the end of the query",
}
_CLAUSES = "PATTERN|QUERY|DEFINE|PARTITION|WHERE|WITHIN|SELECT|CONSUME|RETURN"
_CHARACTER_HINTS = {
    "'": "This string has no closing quote on its line.",
    '"': "This name has no closing quote on its line.",
    "&": "Write AND.",
    "`": 'Leave out a Markdown fence, and quote a name "like this".',
    "#": "A comment starts with --.",
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotes."),
}


class _TooDeep(Exception):
    """Holds the place in the text."""


class _ShallowTree(Tree):
    """Stops the parser at the first node that is too deep, however much text is left."""

    def __init__(self, data: str, children: list[Any]) -> None:
        super().__init__(data, children)
        if not data.startswith("_"):  # those give their children to their parent
            nodes = [child for child in children if isinstance(child, _ShallowTree)]
            self.depth: int = 1 + max([node.depth for node in nodes], default=0)
            if self.depth > MAX_NESTING:
                raise _TooDeep(getattr(max(nodes, key=lambda x: x.depth).meta, "start_pos", 0))


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    tables = cache_folder() / "grammar"
    return Lark(
        grammar, parser="lalr", propagate_positions=True, tree_class=_ShallowTree, cache=str(tables)
    )


def parse(content: str, name: str = "query") -> list[Query]:
    """Every query and rule in a text. `name` is what messages call the text."""
    if len(content) > MAX_CHARACTERS:
        raise CepsimError(f"{name} is too long: the limit is {MAX_CHARACTERS:,} characters.")
    text = _as_typed(content, name)
    try:
        tree = _parser().parse(text.content)
    except UnexpectedCharacters as error:
        hint = _CHARACTER_HINTS.get(error.char, "")
        at = Span(text, error.pos_in_stream or 0, 0)
        raise at.error(f"Unexpected character {error.char!r}. {hint}".strip()) from None
    except UnexpectedToken as error:
        raise _unexpected(error, text) from None
    except _TooDeep as error:
        at = Span(text, error.args[0], 0)
        raise at.error(f"The query is nested more than {MAX_NESTING} levels deep here.") from None
    queries = TreeBuilder(text).build(tree)
    if not queries:
        raise CepsimError(
            f"{name} holds no query. A query starts with PATTERN, a rule with define."
        )
    named: dict[str, Query] = {}
    for number, query in enumerate(queries, 1):
        title = query.name or f"q{number}"
        if title in named:
            raise query.at.error(f"There is already a query called '{title}'. Rename one.")
        named[title] = replace(query, name=title)
    return list(named.values())


def _as_typed(content: str, name: str) -> Text:
    """With plain line ends, and with accents composed as they are in the events."""
    content = re.sub("\r\n?", "\n", content.removeprefix("\ufeff"))
    text = Text(unicodedata.normalize("NFC", content), name)
    if broken := re.search("[\ud800-\udfff]", text.content):  # Python's stand-in for a bad byte
        shown = Text(text.content.encode(errors="replace").decode(), name)
        raise Span(shown, *broken.span()).error("This character is not UTF-8.")
    return text


def _unexpected(error: UnexpectedToken, text: Text) -> CepsimError:
    token = error.token
    # A keyword after a number reads as its unit, so the parser stumbles one word later.
    before = text.content[: token.start_pos] if token.type != "$END" else ""
    if misplaced := re.search(rf"(?i)\d\s+({_CLAUSES})\s*$", before):
        return Span(text, *misplaced.span(1)).error(_misplaced(misplaced[1]))
    words = sorted({_describe(terminal) for terminal in error.accepts or error.expected})
    options = f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else words[0]
    if token.type == "$END":
        at = Span(text, token.end_pos or 0, 0)
        return at.error(f"The query ends too soon. Expected {options}.")
    at = Span(text, token.start_pos or 0, token.end_pos or 0)
    keywords = [word for word in words if word.isupper()]
    if near := difflib.get_close_matches(token.upper(), keywords, n=1):
        hint = f"Did you mean {near[0]}?"
    elif re.fullmatch(_CLAUSES, token.upper()) and "';'" in words:
        return at.error(_misplaced(token))
    else:
        hint = f"Expected {options}."
    return at.error(f"Unexpected '{token}'. {hint}")


def _misplaced(keyword: str) -> str:
    if keyword.upper() in ("PATTERN", "QUERY", "DEFINE"):
        return f"Unexpected '{keyword}'. Put ';' between queries."
    order = "PATTERN, PARTITION BY, WHERE, WITHIN, SELECT, CONSUME, RETURN"
    return f"Unexpected '{keyword}'. Each clause comes once, in this order: {order}."


def _describe(terminal: str) -> str:
    if terminal in _TERMINAL_WORDS:
        return _TERMINAL_WORDS[terminal]
    spelling = _parser().get_terminal(terminal).pattern.value
    return spelling.upper() if spelling.isalpha() else f"'{spelling}'"
