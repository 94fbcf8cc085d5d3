"""Get a Spark session: the caller's own, one on a cluster, or an embedded one on loopback."""

import logging
import os
import re
import shutil
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cepsim.errors import CepsimError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LEAST_JAVA = 17
_LOOPBACK = "127.0.0.1"
_BANNER = re.compile(rb"WARNING: Using incubator modules: .*\n")
_INSTALL_JAVA = (
    f"Install Java {_LEAST_JAVA} or later, for example with 'apt install default-jre-headless' or "
    "'brew install openjdk@21', and put it on PATH or name its folder in JAVA_HOME."
)


@contextmanager
def spark_session(given: "SparkSession | str | None" = None) -> Iterator["SparkSession"]:
    """`given` is a session or a master's URL. With neither, it is the running session, then the
    one that spark-submit set up, and then an embedded one. Only one started here is stopped."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if not isinstance(given, SparkSession | str | None):
        raise CepsimError(f"spark must be a SparkSession or a master's URL, not {given!r}.")
    if isinstance(given, SparkSession):
        yield given
    elif running := SparkContext._active_spark_context:
        if given and given != running.master:
            raise CepsimError(f"Spark is already running on {running.master}, not on {given}.")
        yield SparkSession.builder.getOrCreate()
    else:
        with _without_py4j_log():
            started = _start(given)
            try:
                yield started
            finally:
                started.stop()


@contextmanager
def _without_py4j_log() -> Iterator[None]:
    """On Ctrl-C, py4j logs tracebacks to the root logger. It raises the error anyway."""

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return "py4j" not in Path(record.pathname).parts

    logging.getLogger().addFilter(is_from_elsewhere)
    try:
        yield
    finally:
        logging.getLogger().removeFilter(is_from_elsewhere)


def _start(master: str | None) -> "SparkSession":
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.appName("cepsim")
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not is_submitted:
        _check_java()
        master = master or "local[*]"
        builder = builder.config(map=dict(_settings(master)))
    try:
        with _environment(master or ""), _without_banner(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*pandas", FutureWarning)  # none of it is used
            return (builder.master(master) if master else builder).getOrCreate()
    except Py4JJavaError as error:
        cause = str(error.java_exception).splitlines()[0].partition(": ")[2]
        raise CepsimError(f"Cannot start Spark on '{master}': {cause}") from None
    except PySparkRuntimeError:
        raise CepsimError("Cannot start Spark: Java stopped, with the message above.") from None


@contextmanager
def _without_banner() -> Iterator[None]:
    """Java has no switch for the line that it prints when Spark starts. So a process that starts
    in this block gets a standard error that passes on all but that line."""
    ours, target, (output, theirs) = os.dup(2), os.dup(2), os.pipe()

    def pass_on() -> None:
        with suppress(OSError), open(output, "rb", 0) as source, open(target, "wb", 0) as sink:
            while said := source.read(1 << 16):
                sink.write(_BANNER.sub(b"", said))

    threading.Thread(target=pass_on, daemon=True).start()
    os.dup2(theirs, 2)
    os.close(theirs)
    try:
        yield
    finally:
        os.dup2(ours, 2)
        os.close(ours)


def _is_on_this_host(master: str) -> bool:
    return bool(re.match(r"local\b|spark://(localhost|127\.\d+\.\d+\.\d+):", master))


def _settings(master: str) -> dict[str, str]:
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={_quiet_log().as_uri()}",
    }
    if _is_on_this_host(master):
        settings |= {"spark.driver.bindAddress": _LOOPBACK, "spark.driver.host": _LOOPBACK}
    if master.startswith("local"):
        settings["spark.authenticate"] = "true"  # loopback is open to every user of the host
    return settings


def _quiet_log() -> Path:
    return Path(__file__).with_name("log4j2.properties").resolve()


@contextmanager
def _environment(master: str) -> Iterator[None]:
    """Workers on this host use this Python."""
    wanted = {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    added = [name for name in wanted if name not in os.environ and _is_on_this_host(master)]
    os.environ.update({name: wanted[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        where = f"JAVA_HOME is {home}, which has none" if home else "none is on PATH"
        raise CepsimError(f"Spark needs Java, and {where}. {_INSTALL_JAVA}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', said)
    if version is None or int(version[1]) < _LEAST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise CepsimError(f"Spark needs Java {_LEAST_JAVA}, and {java} {found}. {_INSTALL_JAVA}")
