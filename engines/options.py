"""The options of every engine with a splitter."""

from pydantic import Field

from cepsim.query.compile import Shortcuts
from cepsim.sim.settings import Options


class ShortcutOptions(Options):
    column_filters: bool = Field(
        True, description="the splitter tests one-event conditions, and drops what no step can use"
    )
    key_groups: bool = Field(
        True, description="the splitter treats a.key = b.key like PARTITION BY key"
    )

    def shortcuts(self) -> Shortcuts:
        return Shortcuts(self.column_filters, self.key_groups)
