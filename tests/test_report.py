"""The report's page, and which rows go into which figure."""

import re
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import cepsim
from cepsim.report.page import write_report
from cepsim.report.plots import Plot
from cepsim.report.rows import LATENCY_LEVELS
from cepsim.report.sections import sections


def row(throughput, **settings):
    latencies = {f"latency_{level}_s": 1e-6 * n for n, level in enumerate(LATENCY_LEVELS)}
    return latencies | {
        "point": "p", "status": "equal", "simulated": True, "pace": "fast", "engine": "e",
        "cores": 1, "seed": 0, "matches": 1, "throughput_eps": throughput, "peak_state_bytes": 8,
        "bytes_sent": 0, "core_names": ["worker 0"], "core_utilisation": [0.5],
    } | settings  # fmt: skip


def drawn(chart):
    """The marks of each line by its name, and the axes."""
    figure = Figure()
    chart.draw(figure)
    marks = [x.get_xydata().tolist() for x in figure.axes[0].lines if x.get_marker() != "_"]
    names = [text.get_text() for legend in figure.legends for text in legend.texts]
    return dict(zip(names, marks, strict=True)), figure.axes[0]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_speed_up_is_against_the_same_seed_and_spans_the_seeds():
    rows = [row(10), row(20, seed=1), row(40, cores=4), row(40, cores=4, seed=1)]
    [section] = sections([*rows, row(999, cores=4, seed=2, status="differs")], [])
    lines, axes = drawn(section.charts[0])
    assert lines == {"e": [[1, 1], [4, 3]], "ideal": [[1, 1], [4, 4]]}
    assert axes.collections[0].get_segments()[1].tolist() == [[4, 2], [4, 4]]
    assert drawn(section.charts[1])[1].get_ylabel() == "simulated throughput (events/s)"


def test_what_threads_measured_is_never_called_simulated(tmp_path):
    def labels(section):
        figures = [Figure() for _ in section.charts]
        for chart, figure in zip(section.charts, figures, strict=True):
            chart.draw(figure)
        return [f"{each.axes[0].get_xlabel()}; {each.axes[0].get_ylabel()}" for each in figures]

    on_threads = {"simulated": False, "options.machine": "threads"}
    real = [row(5, **on_threads), row(6, cores=2, **on_threads)]
    plot = Plot(x="latency_p99_s", y="throughput_eps")
    own_plot = plot.model_copy(update={"where": {"options.machine": "threads"}})
    model, measured, own, mixed = sections([row(10), row(20, cores=2), *real], [own_plot, plot])
    assert (model.title, measured.title) == ("Costs", "Costs, measured on real threads")
    assert len(measured.charts) == len(model.charts) == 7
    for label in labels(measured) + labels(own):
        assert "measured" in label and "simulated" not in label
    assert not any("measured" in label for label in labels(model))
    assert labels(mixed)[0].count("simulated or measured") == 2
    write_report(real, tmp_path / "r.html", "t", [plot], standard_figures=False)
    text = Page(tmp_path / "r.html").text
    assert "measured on real threads" in text and "simulated" not in text


def test_workloads_get_sections_and_an_engines_options_get_lines():
    engines = [{"engine": "a", "options.k": 1}, {"engine": "a", "options.k": 2}, {"engine": "b"}]
    rows = [
        row(cores, cores=cores, **engine, **{"parameters.w": w, "generator.events": 9 * w})
        for cores, engine, w in product([1, 2], engines, [5, 6])
    ]
    found = list(sections(rows, []))
    assert [each.title for each in found] == [
        "Costs with w=5", "Costs with w=6", "Across all settings",
    ]  # fmt: skip
    assert list(drawn(found[0].charts[1])[0]) == ["a, k=1", "a, k=2", "b"]


def test_with_cores_fixed_the_setting_that_varies_is_the_axis():
    [section] = sections([row(x, **{"options.link_latency_us": x}) for x in (1, 10, 100)], [])
    lines, axes = drawn(section.charts[0])
    assert lines == {"e": [[1, 1], [10, 10], [100, 100]]}
    assert (axes.get_xlabel(), axes.get_xscale()) == ("link_latency (µs)", "log")


def test_a_random_sample_is_pooled():
    rows = [row(n, cores=n, **{"options.link_latency_us": 7 * n % 19}) for n in range(1, 20)]
    costs, overview = sections(rows, [])
    lines, axes = drawn(costs.charts[0])
    assert len(lines["e"]) == 19 and axes.lines[0].get_linestyle() == "None"
    assert [chart.caption for chart in overview.charts] == ["Throughput by options.link_latency_us"]


def test_a_plot_of_an_engines_own_metric_relative_to_another_engine():
    rows = [
        row(1, engine=engine, cores=cores, slack=slack, **{"engine.size": size * cores**size})
        for (engine, size), cores, slack in product([("a", 1), ("b", 2)], [1, 2], [0, 5])
    ]
    asked = {"x": "cores", "where": {"engine": "b"}, "relative_to": {"engine": "a"}}
    section = list(sections(rows, [Plot(y="engine.size", panels="slack", **asked)]))[-1]
    assert [drawn(chart)[0] for chart in section.charts] == [{"b": [[1, 2], [2, 4]]}] * 2
    with pytest.warns(cepsim.CepsimWarning, match="Did you mean 'engine.size'"):
        assert list(sections(rows, [Plot(y="engine.sise", **asked)]))[-1].charts == []


def test_plots_that_name_a_figure_are_its_panels():
    rows = [
        row(n * cores, engine=engine, cores=cores, **{"engine.low": 0.5, "engine.high": 9})
        for (engine, n), cores in product([("a", 1), ("b", 3)], [1, 2])
    ]
    both = {"figure": "f", "x": "cores", "y": "throughput_eps"}
    guides = [{"label": "paper", "x": [2], "y": [5]}, {"label": "bound", "y": 4}]
    plots = [
        Plot(**both, bars=True, guides=guides),
        Plot(**both, where={"engine": "b"}, lines=[], whiskers=["engine.low", "engine.high"]),
        Plot(**both, relative_to={"cores": 1}, ideal=True, y_label="gain (%)"),
    ]
    [[chart]] = (section.charts for section in sections(rows, plots, standard_figures=False))
    chart.draw(figure := Figure())
    bars, whiskered, relative = figure.axes
    assert [text.get_text() for text in figure.legends[0].texts] == [
        "a", "b", "paper", "bound", "ideal",
    ]  # fmt: skip
    assert [(bar.get_center()[0], bar.get_height()) for bar in bars.patches] == [
        (-0.1875, 1), (0.8125, 2), (0.1875, 3), (1.1875, 6),
    ]  # fmt: skip
    assert bars.lines[0].get_xydata().tolist() == [[1, 5]]
    assert whiskered.collections[0].get_segments()[1].tolist() == [[2, 0.5], [2, 9]]
    assert relative.yaxis.get_major_formatter()(2) == "200"


def test_users_text_stays_text(tmp_path):
    text = r"_<script>x</script> $\nope$ {{7*7}}"
    rows = [row(1, label=text, query_text=text), row(1, status="failed", error=text, engine=text)]
    figures = tmp_path / "r-figures"
    figures.mkdir()
    for name in ("99-old.png", "mine.png"):
        (figures / name).touch()
    write_report(rows, tmp_path / "r.html", text, sweep_folder=Path("my out"))
    page = Page(tmp_path / "r.html")
    assert "script" not in page.tags and page.text.count(text) >= 6
    assert "1 of 2 runs went wrong" in page.text and "cepsim rerun 'my out' p" in page.text
    assert (figures / "mine.png").exists() and not (figures / "99-old.png").exists()


def test_compare_writes_one_self_contained_page(cli):
    cli("generate", "uniform", "--events", 500, "-o", "e.csv")
    compare = "compare", "PATTERN SEQ(A a, B b) WITHIN 9", "e.csv", "--engine", "round-robin"
    status, out, _ = cli(*compare, "--report", "r.html")
    page = Page("r.html")
    assert status == 0 and "Report: r.html" in out
    titles = "Every run equals.*Speed-up.*Latency distribution.*Memory.*Traffic.*Core utilisation"
    assert re.search(titles, page.text, re.DOTALL)
    assert len(page.links) == 7 and all(x.startswith("data:image/png;base64,") for x in page.links)
    for suffix, start in ((".png", b"\x89PNG"), (".pdf", b"%PDF")):
        assert [x.read_bytes()[:4] for x in Path("r-figures").glob(f"*{suffix}")] == [start] * 7
    status, out, error = cli(*compare, "--report", "r.pdf")
    assert (status, out) == (2, "") and "must end in .html" in error
