"""Which experiments there are. Each paper's folder has its sweep files, and a module of claims."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from cepsim.spark.sweep.template import filled
from experiments.papers.findings import Finding, Table

PAPERS = ("spectre", "batch_scheduling", "hypersonic", "cdp", "disorder", "ours")


def files_of(paper: str) -> list[Path]:
    folder = Path(__file__).parent / paper
    return sorted(set(folder.glob("*.toml")) - {folder / "base.toml"})


def query_of(file: str, **parameters: Any) -> str:
    """A paper's query, for use outside its sweeps."""
    return filled((Path(__file__).parent / file).read_text(encoding="utf-8"), parameters)[0]


def findings_of(paper: str, tables: Mapping[str, pa.Table]) -> list[Finding]:
    right = {
        name: Table([
            {key: cell for key, cell in row.items() if cell is not None}
            for row in table.to_pylist()
            if row["status"] == "equal"
        ])
        for name, table in tables.items()
    }  # fmt: skip
    return list(import_module(f"experiments.papers.{paper}").findings(right))
