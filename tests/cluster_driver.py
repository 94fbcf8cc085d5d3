"""A driver for `test_cluster.py`: it sweeps, and then runs the pipeline and kills a worker."""

import sys
from functools import partial
from pathlib import Path

import cepsim
from cepsim.spark.pipeline import api
from cepsim.spark.session import spark_session
from tests.cluster import kill, wait_until

QUERY = "PATTERN SEQ(A a, B b, C c) WHERE b.x > a.x WITHIN 30 SELECT FIRST CONSUME ALL"


def executors(spark):
    return len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) - 1


def main(master, experiment, output):
    folder = Path(experiment).parent
    with spark_session(master) as spark:
        wait_until(lambda: executors(spark) == 2, "both executors")
        print(f"swept {cepsim.sweep(experiment, output, report=False).ran}", flush=True)
        wait_until((folder / "victim").exists, "the test to name a worker")
        wait_until(lambda: executors(spark) == 2, "the new worker's executor")

        def stage(name):
            if name.startswith("settling consumption"):  # it holds events and matches by now
                kill(int((folder / "victim").read_text()))

        api.Pipeline = partial(api.Pipeline, stage=stage)
        events = cepsim.generate("uniform", 4000)
        frame = spark.createDataFrame(events).repartitionByRange(4, "ts").sortWithinPartitions("ts")
        found = cepsim.spark.detect(frame, QUERY, piece_events=1000).toArrow().to_pylist()
        assert found == cepsim.run(QUERY, events).to_arrow().to_pylist()
        print(f"detected {len(found)} on {executors(spark)} executor", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
