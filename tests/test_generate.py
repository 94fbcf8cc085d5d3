import io
from pathlib import Path

import pyarrow.csv
import pytest

import cepsim
from cepsim.events.generate import scenarios

PAIRS = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 5"


def contents(source):
    events = cepsim.read_events(source)
    assert events.unusable == {}
    return events.arrived_rows()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("is_disordered", [False, True])
@pytest.mark.parametrize("kind", scenarios())
def test_a_file_reads_back_as_the_table(cli, kind, is_disordered, suffix):
    streams = (cepsim.read_events(cepsim.generate(kind, count, 3)) for count in (700, 7000))
    ordered = next(events for events in streams if events.ticks[0] < events.ticks[-1])
    longest = ordered.time.show_duration(int(ordered.ticks[-1] - ordered.ticks[0]))
    model = f"uniform:share=0.3,max={longest}" if is_disordered else None
    flags = ["--disorder", model] * is_disordered
    flags += ["--events", len(ordered), "--seed", 3, "-o", f"a{suffix}"]
    assert cli("generate", kind, *flags)[0] == 0
    table = cepsim.generate(kind, len(ordered), 3, disorder=model)
    assert contents(f"a{suffix}") == contents(table)
    assert (cepsim.read_events(table).arrival_order is not None) == is_disordered
    if is_disordered:  # the same events, which `run --disorder` would give the same order
        query = "PATTERN ANY a WITHIN 0"
        late = [
            cepsim.run(query, table, slack=0, late="drop").late_ids,
            cepsim.run(query, ordered, slack=0, late="drop", seed=3, disorder=model).late_ids,
        ]
        assert late[0] == late[1] != []


@pytest.mark.parametrize("kind", scenarios())
def test_a_seed_fixes_the_stream_and_the_count_is_exact(kind):
    first, again, other = (cepsim.generate(kind, 500, seed) for seed in (1, 1, 2))
    assert (first.equals(again), first.equals(other)) == (True, False)
    assert [len(cepsim.generate(kind, count)) for count in (1, 2, 33)] == [1, 2, 33]


def test_disorder_changes_no_match(cli):
    arguments = ["uniform", "--events", 300, "--set", "types=AB", "--time-unit", "ms"]
    status, out, _ = cli("generate", *arguments, "--disorder", "exponential:mean=20ms")
    table = pyarrow.csv.read_csv(io.BytesIO(out.encode()))
    assert (status, table.column_names) == (0, ["id", "ts", "type", "key", "x", "arrival"])
    assert table["arrival"].to_pylist() == sorted(table["arrival"].to_pylist())
    expected = cepsim.run(PAIRS, cepsim.generate("uniform", 300, types="AB")).to_records()
    assert cepsim.run(PAIRS, table).to_records() == expected != []


def test_without_a_kind_it_lists_kinds_and_models(cli):
    status, out, _ = cli("generate")
    assert status == 0
    assert all(f"\n{name}" in out for name in [*scenarios(), "pareto:", "sources:"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["unifrom"], "Did you mean 'uniform'"),
        (["uniform", "--events", 0], "from 1 to"),
        (["uniform", "--seed", -1], "from 0 up"),
        (["uniform", "--set", "seed=1"], "no option 'seed'"),
        (["uniform", "--set", "keys=0"], "keys=0"),
        (["uniform", "--disorder", "uniform:max=5s"], "--time-unit"),
        (["uniform", "--disorder", "trace"], "no arrival column"),
        (["uniform", "--time-unit", "eons"], "not a unit of time"),
    ],
)
def test_bad_input_leaves_the_output_alone(cli, arguments, message):
    Path("out.csv").write_text("precious")
    status, _, error = cli("generate", *arguments, "-o", "out.csv")
    assert (status, message in error, Path("out.csv").read_text()) == (2, True, "precious")
