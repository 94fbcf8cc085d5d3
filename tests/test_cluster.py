"""A sweep and the pipeline on a standalone cluster, while its driver and its workers die."""

import shutil
import sys

import pyarrow.parquet
import pytest

import cepsim
from cepsim.spark.sweep.store import stored_rows
from tests import sweep_engines
from tests.cluster import kill, standalone_cluster, wait_until
from tests.support import COMMAND
from tests.sweep_engines import runs

QUERY = "PATTERN SEQ(A a, B b) WHERE b.x > a.x WITHIN 10"
EXPERIMENT = """
query = "{query}"
generator = {{ kind = "uniform", events = 500 }}
engine = "own.py:Scripted"
cores = {{ from = 1, to = 8 }}
options.folder = "{folder}"
"""


@pytest.fixture
def cluster(tmp_path):
    with standalone_cluster(tmp_path) as started:
        yield started


def test_nothing_is_lost_with_a_driver_or_a_worker(cluster, tmp_path):
    experiment, output = tmp_path / "experiment.toml", tmp_path / "out"
    experiment.write_text(EXPERIMENT.format(query=QUERY, folder=tmp_path))
    shutil.copy(sweep_engines.__file__, tmp_path / "own.py")

    def during(driver, name, condition):
        wait_until(lambda: driver.poll() is not None or condition(), name)
        assert driver.poll() is None, cluster.log(name)

    # Two points hold one worker each, so exactly the four before them can end.
    for held in ("5", "6"):
        (tmp_path / held).write_text("wait")
    arguments = experiment, "-o", output, "--spark", cluster.url
    first = cluster.start(*COMMAND, "sweep", *arguments, name="first")
    during(first, "first", lambda: len(runs(tmp_path)) == 6 and len(stored_rows(output)) == 4)
    assert {worker for _, worker in runs(tmp_path)} == set(cluster.workers)
    kill(first.pid)
    first.wait()
    before = stored_rows(output)

    # Now one point holds a worker, and the others go past it. Then that worker dies.
    (tmp_path / "log").unlink()
    (tmp_path / "6").unlink()
    script = sys.executable, "-m", "tests.cluster_driver"
    second = cluster.start(*script, cluster.url, experiment, output, name="second")
    during(second, "second", lambda: len(runs(tmp_path)) == 4 and len(stored_rows(output)) == 7)
    holder = dict(runs(tmp_path))[5]
    [survivor] = set(cluster.workers) - {holder}
    kill(holder)
    during(second, "second", lambda: len(runs(tmp_path)) == 5)
    (tmp_path / "5").unlink()
    during(second, "second", lambda: "swept 4" in cluster.log("second"))

    assert sorted(cores for cores, _ in runs(tmp_path)) == [5, 5, 6, 7, 8]
    assert runs(tmp_path)[-1] == (5, survivor)
    after = stored_rows(output)
    assert all(after[point]["finished"] == row["finished"] for point, row in before.items())
    rows = pyarrow.parquet.read_table(output / "results.parquet").to_pylist()
    assert [(row["cores"], row["status"]) for row in rows] == [(n, "equal") for n in range(1, 9)]
    for row in rows:
        alone = cepsim.run(QUERY, cepsim.generate("uniform", 500), "round-robin", row["cores"])
        assert (row["matches"], row["duration_s"]) == (len(alone), alone.metrics["duration_s"])

    cluster.add_worker()
    (tmp_path / "draft").write_text(str(survivor))
    (tmp_path / "draft").rename(tmp_path / "victim")
    wait_until(lambda: second.poll() is not None, "the pipeline")
    assert second.returncode == 0, cluster.log("second")
    assert "on 1 executor" in cluster.log("second")
