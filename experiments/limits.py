"""Input just past each limit is refused within two seconds and 2 GB, and input just within it runs.

python -m experiments.limits [past | within]

Each figure is of a whole `cepsim` process, with kernels cached. Memory is the resident peak.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from itertools import count
from pathlib import Path
from typing import NamedTuple

from experiments.targets import Targets

# A child's peak starts from its parent's size, so this script imports none of cepsim.
_CEPSIM = sys.executable, "-m", "cepsim"
_PAIR = "PATTERN SEQ(A a, B b)"
_EACH = "define R() from A({})" + "".join(f" and each A() as {x} within 20000 from A" for x in "BC")
_files = count()


class Case(NamedTuple):
    name: str
    arguments: list[str]
    says: str = ""  # part of the refusal
    seconds: float = 2  # for the refusal


def _file(text: str, suffix: str) -> str:
    Path(name := f"{next(_files)}{suffix}").write_text(text)
    return name


def _run(query: str, events: str = "few", *options: str) -> list[str]:
    return ["run", _file(query, ".cep"), f"{events}.parquet", "-o", "out.parquet", *options]


def _listed(form: str, times: int, separator: str = ", ") -> str:
    return separator.join(form.format(number) for number in range(times))


def _padded(characters: int) -> str:
    """With the most tokens that a sensible query of that length has."""
    return f"{_PAIR} WHERE b.x IN ({_listed('{}', 30_000)}) WITHIN 5".ljust(characters)


def _choices(times: int, more: str = "") -> str:
    return f"PATTERN SEQ({_listed('OR(A a{0}, B b{0})', times)}{more})"


def _sweep(seeds: int, query: str = f"{_PAIR} WITHIN 5", *options: str) -> list[str]:
    text = f'query = "{query}"\nevents = "few.parquet"\nengine = "round-robin"\n'
    text += f"seed = {{ from = 1, to = {seeds} }}\n"
    return ["sweep", _file(text, ".toml"), "--dry-run", *options]


def _sized(is_past: bool) -> Iterator[Case]:
    """Each fixed limit, reached exactly or passed by one."""
    over = int(is_past)
    yield Case("characters", _run(_padded(200_000 + over)), "200,000")
    yield Case("nesting", _run(f"{_PAIR} WHERE {'NOT ' * (94 + over)}b.x > 1 WITHIN 5"), "nested")
    chain = f"PATTERN SEQ({_listed('FIRST A a{}', 1000 + over)}) WITHIN 5"
    yield Case("variables", _run(chain), "1,000 variables")
    clauses = _listed(" and last A() as a{} within 5 from A", 999 + over, "")
    yield Case("clauses", _run(f"define R() from A(){clauses}"), "1,000 clauses")
    wide = f"PATTERN OR({_listed('A a{}', 256 + over)}) WITHIN 5"
    yield Case("alternatives", _run(wide), "256 alternatives")
    long = _choices(8, ", " + _listed("C c{}", 31 + over))
    yield Case("steps", _run(f"{long} WITHIN 5"), "10,000 steps")
    listed = f"{_choices(8, ', C c')} WHERE c.x + 0 IN ({_listed('{}', 965 + over)}) WITHIN 5"
    yield Case("steps and operands", _run(listed), "250,000")
    run = f"PATTERN SEQ(A a, FIRST A{{{1_000_000 + over}}} b) WHERE a.ts = 0 WITHIN 2000000"
    yield Case("repeat count", _run(run, "million"), "1,000,000")
    yield Case("duration", _run(f"{_PAIR} WITHIN {2**62 - 1 + over}"), "2^62")
    cores = "--engine", "round-robin", "--cores", str(1024 + over)
    yield Case("cores", _run(f"{_PAIR} WITHIN 5", "few", *cores), "1,024")
    yield Case("sweep points", _sweep(200_000 + over), "200,000")


def _past() -> Iterator[Case]:
    yield from _sized(is_past=True)
    yield Case(
        "nesting, 99,000 deep", _run(f"{_PAIR} WHERE b.x{'+1' * 99_000}>1 WITHIN 5"), "nested"
    )
    yield Case("alternatives, 2^400", _run(f"{_choices(400)} WITHIN 5"), "256 alternatives")
    yield Case("generated events", ["generate", "uniform", "--events", "200000001"], "200,000,000")
    for name, query, events in [
        ("2^99 in a window", "PATTERN SEQ(A a, A+ b) WITHIN 99", "many"),
        ("long windows", "PATTERN SEQ(A a, A b, A c) WITHIN 4000", "many"),
        ("2% too many", "PATTERN SEQ(A a, A b) WITHIN 34", "million"),
        ("a rule", _EACH.format(""), "many"),
        ("a consuming rule", _EACH.format("id=19999") + " consuming B", "many"),
        ("hopping windows", "PATTERN A a WITHIN 1000000000000 FROM EVERY 1", "many"),
    ]:
        yield Case(f"matches, {name}", _run(query, events), "--max-match-mb")
    # This misses the two seconds: it cannot be counted ahead, and must really make a gigabyte.
    consuming = _run("PATTERN SEQ(A a, FIRST A{200} b) WITHIN 999 CONSUME a", "million")
    yield Case("matches, consuming (allowed 10 s)", consuming, "--max-match-mb", seconds=10)
    simulated = _run("PATTERN SEQ(A a, A b) WITHIN 20000", "many", "--engine", "round-robin")
    yield Case("matches, simulated", simulated, "--max-match-mb")


def _within() -> Iterator[Case]:
    yield from _sized(is_past=False)
    yield Case("matches, 98% of the limit", _run("PATTERN SEQ(A a, A b) WITHIN 33", "million"))


def _measure(arguments: list[str]) -> tuple[int, str, float, float]:
    """The exit status, standard error, seconds and gigabytes."""
    started = time.perf_counter()
    with open("errors", "w") as errors:
        child = subprocess.Popen([*_CEPSIM, *arguments], stdout=subprocess.DEVNULL, stderr=errors)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode, seconds = os.waitstatus_to_exitcode(status), time.perf_counter() - started
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return child.returncode, Path("errors").read_text(), seconds, gigabytes


def _check(case: Case, is_past: bool, targets: Targets) -> None:
    status, said, seconds, gigabytes = _measure(case.arguments)
    if "Compiling" in said:
        status, said, seconds, gigabytes = _measure(case.arguments)
    figure = f"{seconds:.2f} s, {gigabytes:.2f} GB"
    is_right = (status == 2 and case.says in said) if is_past else status == 0
    is_met = (seconds < case.seconds and gigabytes < 2) if is_past else seconds < 60
    targets.report(
        f"{'past' if is_past else 'within'} {case.name}",
        figure if is_right else f"exit status {status}: {said[:200]}",
        is_right and is_met,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", nargs="?", choices=["past", "within"])
    side, targets = parser.parse_args().side, Targets()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, size, types in [
            ("few", 200, "ABC"),
            ("many", 20_000, "A"),
            ("million", 1_010_000, "A"),
        ]:
            options = "--events", str(size), "--set", f"types={types}", "-o", f"{name}.parquet"
            subprocess.run(
                [*_CEPSIM, "generate", "uniform", *options], check=True, capture_output=True
            )
        for case in _past() if side != "within" else ():
            _check(case, True, targets)
        for case in _within() if side != "past" else ():
            _check(case, False, targets)
    targets.finish()


if __name__ == "__main__":
    main()
