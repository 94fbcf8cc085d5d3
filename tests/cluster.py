"""A real standalone cluster on loopback, started from PySpark's own scripts."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark

ROOT = Path(__file__).parent.parent
HOST = "127.0.0.1"
# Short-lived JVMs spend most of their time in the optimising compiler.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
_PATIENCE_S = 600


def wait_until(condition, what):
    deadline = time.monotonic() + _PATIENCE_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return outcome


def kill(group):
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


class Cluster:
    """Each worker has one core, and leads a session of its own that its executors belong to."""

    def __init__(self, folder):
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.folder, self.processes = f"spark://{HOST}:{self.port}", folder, []
        self.environment = os.environ | {
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_DIRS": str(folder),
            "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false",
            "JAVA_TOOL_OPTIONS": LIGHT_JVM,
            "PYSPARK_PYTHON": sys.executable,
        }

    def start(self, *command, name):
        """A process that is killed with the cluster. Its output goes to a log."""
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)), env=self.environment, cwd=ROOT, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        self.processes.append(process)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _daemon(self, kind, *arguments):
        script = Path(self.environment["SPARK_HOME"], "bin", "spark-class")
        name = f"{kind.lower()}-{len(self.processes)}"
        main = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        process = self.start(script, main, "--host", HOST, "--webui-port", 0, *arguments, name=name)
        ready = "I have been elected leader" if kind == "Master" else "Successfully registered"
        wait_until(lambda: process.poll() is not None or ready in self.log(name), name)
        assert process.poll() is None, self.log(name)
        return process.pid

    def add_master(self):
        self._daemon("Master", "--port", self.port)

    def add_worker(self):
        work = self.folder / f"work-{len(self.processes)}"
        return self._daemon("Worker", "--cores", 1, "--memory", "1g", "--work-dir", work, self.url)


@contextmanager
def standalone_cluster(folder):
    cluster = Cluster(folder)
    try:
        cluster.add_master()
        cluster.workers = [cluster.add_worker(), cluster.add_worker()]
        yield cluster
    finally:
        for process in cluster.processes:
            kill(process.pid)
            process.wait()
