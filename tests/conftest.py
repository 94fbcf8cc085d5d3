import pickle
import sys

import pytest
from hypothesis import HealthCheck, settings

from cepsim.cli.main import main
from cepsim.compile_once import compile_once

compile_once()  # the test processes share one kernel cache

settings.register_profile(
    "cepsim",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("cepsim")


@pytest.fixture(scope="session")
def spark():
    """One embedded session. Its tests are in `xdist_group("spark")`, so that one JVM starts."""
    from cepsim.spark.session import spark_session

    with spark_session("local[2]") as session:
        yield session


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


@pytest.fixture
def sweep_in_process(tmp_path, monkeypatch):
    """Sweeps with `spark=False` then need no child process, which costs seconds to start."""
    from cepsim.spark.sweep import bench, dispatch

    def in_process(shared, timeout_s, order):
        def stream_of(point):
            return pickle.loads(shared[point.stream_key].value)

        return bench.Bench(tmp_path / "scratch", stream_of).attempt(*order)

    monkeypatch.setattr(dispatch, "run_isolated", in_process)
