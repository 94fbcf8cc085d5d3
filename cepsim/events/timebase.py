"""Units of time, and how a stream's `ts` maps to integer ticks."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from cepsim.errors import CepsimError, did_you_mean

# Times and durations stay below this, so that their sums and differences fit in 64 bits.
MAX_TICKS = 2**62 - 1

_SPELLINGS = {
    1: "ns nanosecond nanoseconds",
    10**3: "us µs microsecond microseconds",
    10**6: "ms msec millisecond milliseconds",
    10**9: "s sec secs second seconds",
    60 * 10**9: "min mins minute minutes",
    3600 * 10**9: "h hr hrs hour hours",
    86_400 * 10**9: "d day days",
    604_800 * 10**9: "week weeks",
}
_UNIT_NS = {name: ns for ns, names in _SPELLINGS.items() for name in names.split()}
_DURATION = re.compile(r"\s*(\d{1,40}(?:\.\d{1,40})?(?:e[-+]?\d{1,2})?)\s*([^\W\d]+\.?)?\s*")


def unit_ns(name: str) -> int:
    spelling = name.lower().removesuffix(".")
    if spelling not in _UNIT_NS:
        hint = did_you_mean(spelling, ["ns", "us", "ms", "s", "min", "hours", "days"], "units")
        raise CepsimError(f"'{name}' is not a unit of time. {hint}")
    return _UNIT_NS[spelling]


def parse_duration(value: str | float | timedelta) -> tuple[Fraction, str | None]:
    """The amount and unit of `120`, `"120min"` or a timedelta."""
    if isinstance(value, timedelta):
        value = f"{value // timedelta(microseconds=1)}us"
    parts = _DURATION.fullmatch(str(value))
    if parts is None:
        raise CepsimError(f"'{value}' is not a duration. Write, for example, 120 or 120min.")
    return Fraction(parts[1]), parts[2]


def nanoseconds_of(text: str) -> Fraction:
    """From 1970 to an ISO date-time. One with no zone is UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise CepsimError(
            f"'{text}' is not a date-time. Write it like '2013-01-31 17:05:00'."
        ) from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    finer = re.search(r"\.\d{6}(\d{1,30})", text)  # digits that Python drops
    return (since // timedelta(microseconds=1) + Fraction(f"0.{finer[1] if finer else 0}")) * 1000


@dataclass(frozen=True)
class TimeBase:
    dated: bool = False
    unit_ns: int | None = None  # the length of 1 in a numeric `ts`, if the user gave it
    scale: int = 1  # ticks in that 1; above 1 when `ts` has fractions
    date_tick_ns: int = 1000  # the tick of every date-time column
    unknown: bool = False  # a stream with no events takes any duration

    def ticks(self, amount: Fraction, unit: str | None) -> Fraction:
        """A duration in the ticks of `ts`."""
        if unit is None:
            if self.dated and amount != 0:
                raise CepsimError(
                    "ts holds date-times, so a duration needs a unit. "
                    f"Write, for example, '{float(amount):g} min' or '{float(amount):g} hours'."
                )
            return amount * self.scale
        nanoseconds = amount * unit_ns(unit)
        if self.dated or self.unknown:
            return nanoseconds / self.date_tick_ns
        if self.unit_ns is None:
            raise CepsimError(
                f"ts holds plain numbers, so '{unit}' has no meaning yet. Say what ts counts "
                "with --time-unit (time_unit= in Python), for example --time-unit s, "
                "or leave the unit out."
            )
        return nanoseconds / self.unit_ns * self.scale

    def number(self, amount: Fraction, unit: str | None) -> int | float:
        """A duration as it stands in arithmetic with `ts`."""
        number = self.ticks(amount, unit) / self.scale
        if self.dated and number.denominator != 1:
            raise self._too_fine()
        return int(number) if number.denominator == 1 else float(number)

    def _too_fine(self) -> CepsimError:
        unit = "nanoseconds" if self.date_tick_ns == 1 else "microseconds"
        return CepsimError(f"This is finer than the events' date-times, which count {unit}.")

    @property
    def tick_ns(self) -> Fraction | None:
        if self.dated:
            return Fraction(self.date_tick_ns)
        return None if self.unit_ns is None else Fraction(self.unit_ns, self.scale)

    def instant(self, text: str) -> int:
        ticks, rest = divmod(nanoseconds_of(text), self.date_tick_ns)
        if rest:
            raise self._too_fine()
        return max(-MAX_TICKS - 1, min(ticks, MAX_TICKS + 1))

    def show_instant(self, ticks: int) -> str:
        if not self.dated:
            return self.show_duration(ticks)
        since = timedelta(microseconds=ticks * self.date_tick_ns // 1000)
        return str(datetime(1970, 1, 1) + since)

    def show_duration(self, ticks: int) -> str:
        """A duration as the user would type it back, exactly."""
        if not self.dated:
            whole, part = divmod(abs(ticks), self.scale)
            fraction = str(part + self.scale)[1:].rstrip("0")
            return f"{'-' * (ticks < 0)}{whole}.{fraction}".removesuffix(".")
        nanoseconds = ticks * self.date_tick_ns
        unit = next(u for u in ("min", "s", "ms", "us", "ns") if nanoseconds % _UNIT_NS[u] == 0)
        return f"{nanoseconds // _UNIT_NS[unit]}{unit}"
