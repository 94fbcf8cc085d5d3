"""The papers' experiments at their tiny size, and the page that reports them."""

import warnings

import pytest

import cepsim
from cepsim.report.sections import sections
from cepsim.spark.sweep import store
from cepsim.spark.sweep.experiment import read_experiment
from experiments.papers import command, page
from experiments.papers.findings import Finding, Table
from experiments.papers.suite import PAPERS, files_of, findings_of

TEXT = page.PAGE.read_text(encoding="utf-8")


@pytest.mark.parametrize("paper", PAPERS)
def test_every_point_equals_the_reference_and_every_claim_is_on_the_page(
    paper, tmp_path, sweep_in_process
):
    tables = {}
    for file in files_of(paper):
        folder = tmp_path / file.stem
        swept = cepsim.sweep(file, folder, spark=False, size="tiny", report=False)
        assert swept.ok, (file.name, set(swept.table["error"].to_pylist()))
        tables[file.stem], plots = swept.table, read_experiment(file, "quick").plots
        with warnings.catch_warnings():
            # So small a run leaves out some points, and may have no match to time.
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", ".*has a number for '(engine|work)")
            list(sections(list(store.stored_rows(folder).values()), plots, False))
        assert all(f"(results/{plot.figure}.png)" in TEXT for plot in plots)
    section = next(
        part for part in TEXT.split("\n## ")[1:] if f"experiments/papers/{paper}/" in part
    )
    assert {finding.claim for finding in findings_of(paper, tables)} == page.stated(section).keys()


@pytest.mark.xdist_group("spark")
def test_the_command_runs_on_spark(spark, tmp_path, capsys):
    given = command.make_parser().parse_args(["disorder", "--size", "tiny", "-o", str(tmp_path)])
    with pytest.raises(SystemExit) as ended:
        command.run(given)
    assert ended.value.code == 0 and "the partition saves CPU" in capsys.readouterr().out
    assert len(list(tmp_path.glob("tiny/disorder/*/report-figures/*.png"))) == 2


def test_publishing_rewrites_only_our_figures_and_verdicts():
    text = "| claim | paper | ours | verdict |\n| a | 2x | 1x | not | b |\n| b | | 3x | met | |\n"
    new = page.rewritten(text, [Finding("a", "5x", "partly"), Finding("claim", "", "")])
    assert new == text.replace("1x | not", "5x | partly")


def test_a_table_takes_short_names_and_has_nan_for_a_point_that_is_left_out():
    rows = [
        {"parameters.q": q, "cores": n, "throughput_eps": q * n} for q in (3, 5) for n in (1, 4)
    ]
    assert Table(rows).mean(q=5) == 12.5 and Table(rows).over(cores=1).mean(cores=4) == 4
    assert not Table(rows).mean(q=7) >= 0
