"""Compile expressions to the evaluator's instructions."""

from collections.abc import Collection
from typing import NamedTuple

from cepsim.events.kinds import INT_MAX, INT_MIN, Kind, stored
from cepsim.query import plan as p
from cepsim.query import syntax as s
from cepsim.query.outline import mentions
from cepsim.query.typecheck import Types


class Scope(NamedTuple):
    """How an expression reads its variables."""

    tried: str | None = None  # the variable whose event is being tried
    unsure: Collection[str] = ()  # the other members of its SET, which may not be bound yet


def mirrored(accepts: int) -> int:
    """The same comparison with its sides swapped."""
    return (accepts & 2) | (accepts & 1) << 2 | accepts >> 2


class Coder:
    def __init__(
        self, types: Types, variables: dict[str, int], repeated: Collection[str], reserved: int = 0
    ) -> None:
        self.types = types
        self.variables = variables
        self.repeated = repeated
        self.computed: dict[str, int] = {}  # a rule's aggregates, by their registers
        self.running: dict[s.Aggregate, int] = {}  # a pattern's, by their totals' first registers
        self.reserved = reserved
        self.registers = reserved + 1
        self.instructions: list[tuple[int, ...]] = []
        self.slots = [types.events.ticks_slot, -1]

    def keep_totals(self, parts: list[s.Expression]) -> None:
        """Let these conditions' aggregates go on from their last value as a run grows."""
        for leaf in (leaf for part in parts for leaf in mentions(part)):
            if isinstance(leaf, s.Aggregate) and leaf not in self.running:
                self.running[leaf] = self.reserved
                self.reserved += p.RUNNING_REGISTERS
        self.registers = self.reserved + 1

    def column(self, name: s.Name) -> int:
        slot = self.types.column(name).slot
        if slot not in self.slots[2:]:
            self.slots.append(slot)
        return self.slots.index(slot, 2)

    def quantified(self, node: s.Expression, scope: Scope) -> list[str]:
        """The repeated variables for whose every event the expression must hold."""
        bare = (leaf.variable for leaf in mentions(node) if isinstance(leaf, s.Attribute))
        return [v for v in dict.fromkeys(bare) if v in self.repeated and v != scope.tried]

    def compile(self, node: s.Expression, scope: Scope) -> int:
        """Append an expression's code, and return where it starts."""
        entry = len(self.instructions)
        optional = (
            leaf.variable
            for leaf in mentions(node)
            if leaf.variable in scope.unsure or (isinstance(leaf, s.Attribute) and leaf.previous)
        )
        for name in dict.fromkeys(optional):
            self._emit(p.SKIP_UNBOUND, 0, variable=self.variables[name])
        cursors = {name: self.reserved + i for i, name in enumerate(self.quantified(node, scope))}
        loops = []
        for name, cursor in cursors.items():
            self._emit(p.FOR_EACH, cursor, variable=self.variables[name])
            loops.append((cursor, len(self.instructions)))
        result = self.reserved + len(cursors)
        self._scope, self._cursors = scope, cursors
        self._value(node, result)
        for cursor, body in reversed(loops):
            self._emit(p.NEXT_EACH, result, mode=cursor, constant=body)
        self._emit(p.RETURN, result)
        return entry

    def _emit(
        self,
        operation: int,
        target: int,
        *,
        variable: int = 0,
        column: int = 0,
        mode: int = 0,
        is_float: bool = False,
        constant: int = 0,
    ) -> None:
        self.registers = max(self.registers, target + 2)
        self.instructions.append((operation, target, variable, column, mode, is_float, constant))

    def _value(self, node: s.Expression, target: int) -> None:
        match node:
            case s.Literal() | s.Duration():
                value = self.types.constant(node)
                self._emit(
                    p.CONSTANT, target, constant=0 if isinstance(value, str) else stored(value)
                )
            case s.Attribute():
                self._attribute(node, target)
            case s.Aggregate() if node.variable in self.computed:
                self._emit(p.COPY, target, mode=self.computed[node.variable])
            case s.Aggregate():
                self._emit(
                    p.AGGREGATE,
                    target,
                    variable=self.variables[node.variable],
                    column=self.column(node.name) if node.name else p.POSITION,
                    mode=p.FUNCTIONS[node.function],
                    is_float=self.is_float(node.name),
                    constant=self.running.get(node, -1) + 1,
                )
            case s.Operation():
                self._operation(_as_list(node), target)

    def is_float(self, name: s.Name | None) -> bool:
        return name is not None and self.types.column(name).kind is Kind.FLOAT

    def _attribute(self, node: s.Attribute, target: int) -> None:
        column = self.column(node.name)
        if node.variable == self._scope.tried and not node.previous:
            self._emit(p.LOAD_TRIED, target, column=column)
        elif node.variable in self._cursors:
            self._emit(p.LOAD_CURRENT, target, column=column, mode=self._cursors[node.variable])
        else:
            self._emit(p.LOAD_BOUND, target, variable=self.variables[node.variable], column=column)

    def _operation(self, node: s.Operation, target: int) -> None:
        operator, (first, *others) = node.operator, node.operands
        is_float = self.types.kind(node) is Kind.FLOAT
        if operator in s.COMPARISONS:
            self._compare(first, p.ACCEPTS[operator], others[0], target)
        elif operator == "in" and (cells := self._cells(first, others)) is not None:
            self._value(first, target)
            self._emit(p.ONE_OF, target, mode=len(cells))
            for cell in cells:
                self._emit(p.CONSTANT, target, constant=cell)
        elif operator == "in":
            # The left side is evaluated once, and copied for each option.
            self._value(first, target)
            for index, option in enumerate(others):
                self._compare(first, p.ACCEPTS["="], option, target + 1 + (index > 0), target)
                if index:
                    self._emit(p.OR, target + 1)
            self._emit(p.COPY, target, mode=target + 1)
        elif operator in p.ARITHMETIC or operator == "minus":
            operands = (s.Literal(node.at, 0), first) if operator == "minus" else node.operands
            for register, operand in enumerate(operands, target):
                self._value(operand, register)
                if is_float and self.types.kind(operand) is not Kind.FLOAT:
                    self._emit(p.TO_FLOAT, register)
            mode = p.ARITHMETIC.get(operator, p.SUBTRACT)
            self._emit(p.FLOAT_ARITHMETIC if is_float else p.INT_ARITHMETIC, target, mode=mode)
        else:
            self._value(first, target)
            for other in others:
                self._value(other, target + 1)
                self._emit({"and": p.AND, "or": p.OR, "corr": p.CORR}[operator], target)
            if not others:
                self._emit({"not": p.NOT, "null": p.IS_NULL, "abs": p.ABS}[operator], target)

    def _cells(self, left: s.Expression, options: list[s.Expression]) -> list[int] | None:
        """The sorted cells for which `left` equals an option, if all of those are constants."""
        constants = [each for each in options if isinstance(each, s.Literal | s.Duration)]
        if len(constants) < len(options) or text_of(left) is not None:
            return None
        kind, equal, cells = self.types.kind(left), p.ACCEPTS["="], set()
        for value in map(self.types.constant, constants):
            if isinstance(value, str):
                accepts, cell = self.against_text(kind, equal, value)
                cells.update([cell] if accepts == equal else [])
            elif (alike := float(value) if kind is Kind.FLOAT else int(value)) == value:
                cells.add(stored(alike))
        return sorted(cell for cell in cells if INT_MIN <= cell <= INT_MAX)

    def _compare(
        self, left: s.Expression, accepts: int, right: s.Expression, target: int, copy: int = -1
    ) -> None:
        """`copy` is a register that already holds the left side."""
        texts = [text_of(left), text_of(right)]
        if texts[0] is not None and texts[1] is not None:
            outcome = (texts[0] >= texts[1]) + (texts[0] > texts[1])
            self._emit(p.CONSTANT, target, constant=accepts >> outcome & 1)
            return
        if texts[0] is not None:
            self._compare(right, mirrored(accepts), left, target)
            return
        if copy < 0:
            self._value(left, target)
        else:
            self._emit(p.COPY, target, mode=copy)
        if texts[1] is None:
            self._value(right, target + 1)
        else:
            accepts, constant = self.against_text(self.types.kind(left), accepts, texts[1])
            self._emit(p.CONSTANT, target + 1, constant=constant)
        floats = tuple(self.types.kind(side) is Kind.FLOAT for side in (left, right))
        mixed: dict[tuple[bool, ...], int] = {
            (False, True): p.COMPARE_INT_FLOAT,
            (True, False): p.COMPARE_FLOAT_INT,
        }
        self._emit(mixed.get(floats, p.COMPARE), target, mode=accepts)

    def against_text(self, kind: Kind, accepts: int, text: str) -> tuple[int, int]:
        """A comparison with a string constant, as one with a stored cell."""
        if kind is Kind.INSTANT:
            return accepts, self.types.events.time.instant(text)
        rank, present = self.types.events.string_rank(text)
        # An absent string sorts just below the one at its rank.
        return (accepts if present else (accepts & 5) | (accepts & 4) >> 1), rank


def _as_list(node: s.Operation) -> s.Operation:
    """`a.x = 1 OR a.x = 2` as `a.x IN (1, 2)`; anything else as it is."""
    lefts, options = set(), []
    for operand in node.operands if node.operator == "or" else ():
        match operand:
            case s.Operation(operator="=" | "in", operands=(s.Attribute() as left, *listed)):
                lefts.add(left)
                options += listed
            case _:
                return node
    return s.Operation(node.at, "in", (*lefts, *options)) if len(lefts) == 1 else node


def text_of(node: s.Expression) -> str | None:
    return node.value if isinstance(node, s.Literal) and isinstance(node.value, str) else None
