"""What an experiment file can say, and what a mistake in it is told."""

import json
import tomllib

import pytest

import cepsim
from tests.support import EXAMPLES, FLIGHTS

BASE = """
query = "PATTERN SEQ(A a, B b) WITHIN 10"
generator.kind = "uniform"
engine = "round-robin"
"""


def points(text, *names, size=None):
    experiment = tomllib.loads(BASE) | tomllib.loads(text)
    rows = cepsim.sweep_points(experiment, size=size).to_pylist()
    return [tuple(row.get(name) for name in names) for row in rows]


def test_lists_make_a_grid_and_points_override_it():
    text = """
        cores = [1, 2]
        options.link_latency_us = [5, 50]
        points = [{ label = "a" }, { label = "b", cores = 8, seed = [3, 4] }]
        exclude = [{ cores = [2, 8], options.link_latency_us = 50 }]"""
    assert sorted(points(text, "label", "cores", "options.link_latency_us", "seed")) == [
        ("a", 1, 5, 0), ("a", 1, 50, 0), ("a", 2, 5, 0), ("b", 8, 5, 3), ("b", 8, 5, 4),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("span", "values"),
    [
        ("{ from = 2, to = 4 }", [2, 3, 4]),
        ("{ from = 1, to = 9, log = true }", [1, 2, 4, 8]),
        ("{ from = 1, to = 1000, log = true, step = 10 }", [1, 10, 100, 1000]),
        ("{ from = 0, to = 0.3, step = 0.1 }", [0, 0.1, 0.2, 0.3]),
    ],
)
def test_ranges(span, values):
    found = points(f"options.link_latency_us = {span}", "options.link_latency_us")
    assert found == [(value,) for value in values]


def test_an_option_goes_to_the_engines_that_have_it():
    text = """
        engine = ["reference", "round-robin", "rip"]
        cores = [1, 2]
        options = { batch_size = [1, 8], chunk_events = ["auto", 50] }
        exclude = [{ engine = ["round-robin", "rip"], cores = 2 }]"""
    assert set(points(text, "engine", "cores", "options.batch_size", "options.chunk_events")) == {
        ("reference", None, None, None), ("round-robin", 1, 1, None), ("round-robin", 1, 8, None),
        ("rip", 1, None, None), ("rip", 1, None, 50),
    }  # fmt: skip
    [(listed,)] = points("options.speedup = 5", "all_options")
    assert json.loads(listed).items() >= {"pace": "trace", "speedup": 5, "corr_ns": 0}.items()


def test_a_sample_is_seeded_distinct_and_crossed_with_the_grid():
    text = """
        seed = [0, 1]
        [sample]
        draws = %d
        draw_seed = %d
        cores = { from = 1, to = 4 }
        options.link_latency_us = { from = 1.0, to = 1e4, log = true }"""
    names = "cores", "options.link_latency_us"
    drawn = points(text % (40, 7), *names)
    assert len(drawn) == 80 and len(set(drawn)) == 40
    assert {cores for cores, _ in drawn} == {1, 2, 3, 4}
    assert 10 < sum(1 <= latency < 100 for _, latency in set(drawn)) < 30
    assert set(points(text % (5, 7), *names)) < set(drawn)
    assert set(points(text % (5, 8), *names)).isdisjoint(drawn)
    assert len(points("sample = { draws = 9, cores = [1, 2] }", "cores")) == 2


def test_parameters_fill_queries_and_settings():
    text = """
        query = '''PATTERN SEQ(A a, B{${n}} b
            {% for i in range(n) %}, C c${i}{% endfor %}) WITHIN ${10 * n}'''
        parameters.n = [1, 2]
        generator = { kind = "uniform", events = "${100 * n}" }"""
    found = points(text, "query_text", "generator.events")
    assert [(" ".join(query.split()), events) for query, events in found] == [
        ("PATTERN SEQ(A a, B{1} b , C c0) WITHIN 10", 100),
        ("PATTERN SEQ(A a, B{2} b , C c0, C c1) WITHIN 20", 200),
    ]


def test_disorder_as_text_or_as_a_table_and_sizes():
    text = """
        disorder = ["none", "uniform:max=5", { model = "pareto", mean = [1, 2] }]
        slack = ["none", 3]
        size.quick = { slack = 9, generator.events = 1e3 }"""
    assert len(points(text, "slack")) == 8
    names = "disorder.model", "disorder.max", "disorder.mean", "slack", "generator.events"
    assert points(text, *names, size="quick") == [
        ("none", None, None, 9, 1000), ("uniform", 5, None, 9, 1000),
        ("pareto", None, 1, 9, 1000), ("pareto", None, 2, 9, 1000),
    ]  # fmt: skip


def test_a_size_thins_out_the_numbers():
    text = """
        cores = [1, 2, 4, 8, 16]
        points = [{ seed = { from = 0, to = 1_000_000 } }]
        size = { one.most_values = 1, three = { most_values = 3, seed = 7 } }"""
    assert points(text, "cores", "seed", size="one") == [(1, 0)]
    assert points(text, "cores", "seed", size="three") == [(1, 7), (4, 7), (16, 7)]


def test_files_and_generators_share_an_experiment():
    text = f"""
        generator = "uniform"
        points = [{{}}, {{ generator.kind = "rand" }}, {{ events = "{FLIGHTS}" }}]
        size.quick.generator.events = 9"""
    assert points(text, "generator.kind", "generator.events", "stream", size="quick") == [
        ("uniform", 9, None), ("rand", 9, None), (None, None, str(FLIGHTS)),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("core = 2", "no key 'core'. Did you mean 'cores'"),
        ("link_latency_us = 2", "Did you mean 'options.link_latency_us'"),
        ("points = [{}, { engin = 'rip' }]", r"no key 'points\[2\].engin'. Did you mean 'engine'"),
        ("points = { cores = 2 }", r"Start each with \[\[points\]\]"),
        ("options.batch_sise = 2", "no key 'options.batch_sise'.*'batch_size'"),
        ("options.cores = 2", r"Put cores before the line \[options\]"),
        ("options.batch_size = [1, 0]", "options: batch_size=0"),
        ("options = 3", "options must be a table"),
        ("generator = { kind = 'uniform', kes = 3 }", "generator: .*'kes'.*'keys'"),
        ("generator = 'unifrom'", "generator: .*'unifrom'.*'uniform'"),
        ("generator.events = 5", "'generator.kind' is missing"),
        ("disorder = { model = 'uniform', mx = 3 }", "disorder: .*'mx'.*'max'"),
        ("disorder = { model = 'none', mx = 3 }", "disorder: .*'mx'.*'max'"),
        ("columns.tss = 'when'", "no key 'columns.tss'. Did you mean 'ts'"),
        ("parameters.n = 3", "Nothing uses 'parameters.n'"),
        ("query = 'PATTERN SEQ(A a) WITHIN ${w}'", "no key 'parameters.w'"),
        ("query = 'PATTERN SEQ(A a) WITHIN ${1 +}'", "query: Cannot fill in the parameters"),
        ("query = 'nowhere.cep'", "query: Cannot read nowhere.cep"),
        ("events = 'e.csv'", "one of the keys 'events'"),
        ("points = [{ events = 'e.csv' }]", "events: There is no file e.csv"),
        ("engine = 'spektre'", "engine: .*Did you mean 'spectre'"),
        ("engine = 3", "engine must be text"),
        ("cores = [1, 2.5]", "cores must be a whole number"),
        ("cores = []", "cores is an empty list"),
        ("cores = { from = 1, too = 4 }", "no key 'cores.too'. Did you mean 'to'"),
        ("cores = { from = 4, to = 1 }", "cores: a range must rise"),
        ("seed = -1", "seed must be a whole number"),
        ("seed = 2020-01-01", "seed must be text, a number"),
        ("slack = 'soon'", "slack: "),
        ("late = 'keep'", "late must be"),
        ("timeout_s = 0", "timeout_s: Input should be greater than 0"),
        ("sample = { draws = 2, draw_sed = 1 }", "'sample.draw_sed'. Did you mean 'draw_seed'"),
        ("sample = { cores = [1, 2] }", "sample.draws: Field required"),
        ("exclude = [{ options.batch_size = 1 }]", r"'exclude\[1\].options.batch_size'"),
        ("exclude = [{ cores = 1 }]", "Every point is excluded"),
        ("size.quick.cor = 1", "no key 'size.quick.cor'"),
        ("plot = [{ x = 'cores', y = 'througput_eps' }]", r"plot\[1\].y: .*'throughput_eps'"),
        ("plot = [{ x = 'cores', y = 'matches', titel = '' }]", r"'plot\[1\].titel'"),
        ("plot = [{ x = 'cores', y = 'matches', whiskers = ['events'] }]", "whiskers: Give two"),
        ("plot = [{ x = 'cores', y = 'matches', figure = '../a' }]", r"plot\[1\].figure"),
        ("warm_up_events = -1", "warm_up_events must be a whole number"),
        ("seed = { from = 0, to = 999 }\ncores = { from = 1, to = 999 }", "the limit is 200,000"),
        ("version = 2", "version 2, and this cepsim reads 1"),
    ],
)
def test_a_mistake_names_its_key(text, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        points(text)


def test_an_exclusion_that_does_nothing_is_a_warning():
    with pytest.warns(cepsim.CepsimWarning, match=r"exclude\[1\] matches no point"):
        points("exclude = [{ engine = 'round-robbin' }]")


def test_a_dry_run_lists_points_and_writes_nothing(cli, tmp_path):
    status, out, _ = cli("sweep", EXAMPLES / "flights.toml", "--dry-run", "-o", "out")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert out.split()[:5] == ["point", "engine", "cores", "seed", "status"]
    assert "hypersonic      16" in out and "unsupported" not in out
    (tmp_path / "bad.toml").write_text("cores = [1,\nengine")
    status, _, error = cli("sweep", "bad.toml", "--dry-run")
    assert status == 2 and "bad.toml is not valid TOML" in error and "line 2" in error
