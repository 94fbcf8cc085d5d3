"""docs/results.md. People write its claims and reasons; a run writes our figures and verdicts."""

from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from experiments.papers.findings import Finding

PAGE = Path(__file__).parents[2] / "docs" / "results.md"
_OURS, _VERDICT = 2, 3  # places in a row
_VERDICTS = ("reproduced", "partly", "not", "met", "missed", "yes", "no")


def _cells(line: str) -> list[str]:
    """Empty unless the line is a claim's row."""
    cells = [cell.strip() for cell in line.split("|")[1:-1]]
    return cells if len(cells) > _VERDICT and cells[_VERDICT] in _VERDICTS else []


def stated(text: str) -> dict[str, Finding]:
    rows = filter(None, map(_cells, text.splitlines()))
    return {row[0]: Finding(row[0], row[_OURS], row[_VERDICT]) for row in rows}


def rewritten(text: str, findings: Iterable[Finding]) -> str:
    by_claim, lines = {finding.claim: finding for finding in findings}, []
    for line in text.splitlines():
        if (cells := _cells(line)) and cells[0] in by_claim:
            _, cells[_OURS], cells[_VERDICT] = by_claim[cells[0]]
            line = "|".join(["", *(f" {cell} " if cell else " " for cell in cells), ""])
        lines.append(line + "\n")
    return "".join(lines)


def publish(findings: Iterable[Finding], pictures: Iterable[Path]) -> None:
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8"), findings), encoding="utf-8")
    for picture in pictures:
        with Image.open(picture) as image:  # a palette makes it half the size
            small = image.convert("RGB").quantize(
                256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE
            )
        small.save(PAGE.with_suffix("") / picture.name.partition("-")[2], optimize=True)
