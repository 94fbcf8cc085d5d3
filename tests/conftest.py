import sys

import pytest
from hypothesis import HealthCheck, settings

from cepsim.cli.main import main

settings.register_profile(
    "cepsim",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("cepsim")


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs the command line in this process, in an empty folder: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cepsim", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run
