"""Experiment files as people type and save them, and those that ask for too much."""

import pytest

import cepsim
from cepsim.spark.sweep import experiment

CLEAN = '''title = "Fenêtres"
query = """PATTERN SEQ(A a, B b)
  WITHIN ${Window}"""
parameters.Window = [5, 9]
generator.kind = "uniform"
engine = ["round-robin", "rip"]
late = "drop"
options.link_latency_us = 200

[[exclude]]
engine = "rip"
parameters.Window = 9
'''
BASE = 'query = "PATTERN SEQ(A a, B b) WITHIN 5"\ngenerator = "uniform"\n'


@pytest.fixture
def points(tmp_path):
    def of(text, encoding="utf-8", size=None):
        (tmp_path / "e.toml").write_bytes(text.encode(encoding))
        return cepsim.sweep_points(tmp_path / "e.toml", size=size).to_pylist()

    return of


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("title", "\ufefftitle"), ("\n", "\r\n"), ("\n", "\r"), ("\n\n", " \t\n\n\n"),
        (" = ", "\t=\t"), ("engine", "Engine"), ("[[exclude]]", "[[ Exclude ]]"),
        ("options.link_latency_us", "OPTIONS.Link-Latency-US"), (".kind", ".Kind"),
        ('"rip"', '"RIP "'), ("uniform", "Uniform"), ("drop", "DROP"), ("parameters", "Parameters"),
    ],
)  # fmt: skip
def test_a_variant_gives_the_same_points(points, clean, typed):
    expected = points(CLEAN)
    assert points(CLEAN.replace(clean, typed)) == expected and len(expected) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("engine = rip", "line 3.*Put text in quotes"),
        ("engine = \u201crip\u201d", "line 3.*straight quotes"),
        ("cores =\u00a02", "line 3.*no-break"),
        ("options.key_groups = False", "line 3.*small letters"),
        (r'events = "C:\Users\e.csv"', "line 3.*single quotes"),
        ("cores = 1, 2", "line 3.*brackets"),
        ("options.speedup = 0,5", "line 3.*no comma"),
        ("```", "line 3.*backticks"),
        ("cores: 2", "line 3.*key = value"),
        ("cores = 1\nCores = 2", "'cores' is given twice"),
    ],
)
def test_a_slip_names_its_cause(points, line, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        points(f"{BASE}{line}\n")


def test_a_file_extends_another(points, tmp_path):
    (tmp_path / "base.toml").write_text(CLEAN + "[size.s]\nseed = { from = 0, to = 4, step = 2 }")
    own = 'extends = "base.toml"\ngenerator.keys = 3\nparameters.Window = 9\n'
    own += "size.s.seed = { from = 5, to = 6 }"
    names = "engine", "generator.kind", "generator.keys", "parameters.Window", "seed"
    assert [[row[name] for name in names] for row in points(own, size="s")] == [
        ["round-robin", "uniform", 3, 9, seed] for seed in (5, 6)
    ]
    with pytest.raises(cepsim.CepsimError, match="cannot extend another"):
        points('extends = "e.toml"')


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(points, encoding):
    with pytest.raises(cepsim.CepsimError, match="Save it as UTF-8"):
        points(CLEAN, encoding)


WIDE = "{ from = 1, to = 150_000 }"


@pytest.mark.parametrize(
    "text",
    [
        "seed = { from = 0, to = 1_000_000_000_000_000_000 }",
        "options.speedup = { from = 1, to = 1e90, step = 1e-90 }",
        f"seed = {WIDE}",  # for each engine
        f"engine = 'rip'\nseed = [{WIDE}, {WIDE}]",
        f"engine = 'rip'\nseed = {WIDE}\npoints = [{{ cores = 1 }}, {{ cores = 2 }}]",
        f"engine = 'rip'\ncores = [1, 2]\nsample = {{ draws = 150_000, seed = {WIDE} }}",
        f"seed = {WIDE}\npoints = [{{ engine = 'all' }}]",
        f"seed = {WIDE}\nengine = ['all']",
    ],
)
def test_too_many_points_are_refused_before_any_is_made(points, monkeypatch, text):
    monkeypatch.delattr(experiment, "expand")
    monkeypatch.delattr(experiment, "sample")
    with pytest.raises(cepsim.CepsimError, match="the limit is 200,000"):
        points(BASE + text)


def test_a_python_range_is_counted_and_not_listed():
    given = {"query": "PATTERN A a WITHIN 1", "generator": "uniform", "seed": range(10**15)}
    with pytest.raises(cepsim.CepsimError, match="the limit is 200,000"):
        cepsim.sweep_points(given)


def test_a_sample_draws_from_a_huge_range_and_ends_when_a_small_one_is_used_up(points):
    sample = f"{BASE}engine = 'rip'\n[sample]\n"
    assert len(points(sample + "draws = 3\nseed = { from = 0, to = 1_000_000_000, step = 7 }")) == 3
    assert len(points(sample + "draws = 200_000\ncores = { from = 1, to = 50 }")) == 50


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("${10 ** 10000000000}", "too large"),
        ("${'x' * 10 ** 10}", "limit of 200,000 characters"),
        ("{% for i in range(10 ** 9) %}{% endfor %}", "Range too big"),
        ("{% for i in range(9999) %}{% for j in 'x' * 9999 %}{% endfor %}{% endfor %}", "steps"),
        ("{% for i in range(9999) %}${'x' * 9999}{% endfor %}", "limit of 200,000 characters"),
        ("{% macro f() %}${f()}{% endmacro %}${f()}", "too deep"),
        ("${" + "(" * 5000 + "1" + ")" * 5000 + "}", "too deep"),
        ("{% for i in 'ab' %}" * 30 + "{% endfor %}" * 30, "too deep|steps"),
    ],
    ids=lambda text: text[:30],
)
def test_a_template_that_runs_away_is_refused(points, template, message):
    with pytest.raises(cepsim.CepsimError, match=f"label: .*({message})"):
        points(f'{BASE}engine = "rip"\nlabel = "{template}"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2_000_000, "limit of 2,000,000 bytes"),
        ("cores = " + "[" * 5000 + "]" * 5000, "nested over 20 deep"),
        ("cores = " + "[" * 50 + "1" + "]" * 50, "nested over 20 deep"),
        ("seed = " + "9" * 5000, "not valid TOML"),
        ("seed = { from = 1, to = " + "9" * 400 + " }", "a range takes numbers of a size"),
    ],
    ids=range(5),
)
def test_an_outsized_file_is_refused(points, text, message):
    with pytest.raises(cepsim.CepsimError, match=message):
        points(BASE + text)
