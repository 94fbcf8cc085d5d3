"""Run the papers' experiments on Spark, and judge their claims as docs/results.md does.

python -m experiments.papers [PAPER ...] [--size tiny|quick|full] [-o DIR] [--publish]

It exits with 1 if a point does not equal the reference or, at the full size, if a verdict is not
the page's. `--publish` writes the full size's figures, verdicts and pictures to that page.
"""

import argparse
import time
from pathlib import Path

import cepsim
from cepsim.spark.session import spark_session
from experiments.papers import page
from experiments.papers.suite import PAPERS, files_of, findings_of
from experiments.parts import parser_for
from experiments.targets import Targets


def make_parser() -> argparse.ArgumentParser:
    parser = parser_for(__doc__, list(PAPERS))
    parser.add_argument("--size", choices=["tiny", "quick", "full"], default="quick")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/papers"), metavar="DIR")
    parser.add_argument("--spark", metavar="MASTER", help="default: an embedded Spark")
    parser.add_argument("--publish", action="store_true")
    return parser


def run(given: argparse.Namespace) -> None:
    if given.publish and given.size != "full":
        raise cepsim.CepsimError("--publish needs --size full.")
    targets = Targets()
    findings, pictures = [], []
    size = None if given.size == "full" else given.size
    with spark_session(given.spark) as spark:
        for paper in given.parts:
            tables = {}
            for file in files_of(paper):
                started, folder = time.monotonic(), given.output / given.size / paper / file.stem
                swept = cepsim.sweep(file, folder, spark=spark, size=size, retry=True)
                counts = ", ".join(f"{count} {status}" for status, count in swept.counts.items())
                took = f"{counts}, in {time.monotonic() - started:.0f} s; {swept.report}"
                targets.report(f"{paper}/{file.name}", took, swept.ok)
                tables[file.stem] = swept.table
                pictures += folder.glob("report-figures/*.png")
            findings += findings_of(paper, tables)
    if given.publish and not targets.missed:
        page.publish(findings, pictures)
    stated = page.stated(page.PAGE.read_text(encoding="utf-8"))
    if size:
        print(f"\nAt the {size} size, figures are rougher than the page's, and are not judged.")
    for claim, ours, verdict in findings:
        if size and "nan" not in ours:
            print(f"       {claim}: {ours}")
        elif not size:
            expected = stated[claim].verdict if claim in stated else "nothing"
            remark = f", and the page says {expected}" * (verdict != expected)
            targets.report(claim, f"{ours} ({verdict}{remark})", not remark)
    targets.finish()
