"""Apache Flink CEP as a peer, on six of the workloads. Keyed ones run on two threads.

Start-up and parsing are not timed. The first call takes Flink's jars (330 MB) from its Python
package, and needs a JDK, 17 or later.
"""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import platformdirs
import pyarrow as pa
import pyarrow.csv

VERSION = "2.3.0"
WORKLOADS = ("keyed-any", "keyed-next", "negation", "kleene", "unkeyed-any", "filter-only")

_HOME = platformdirs.user_cache_path("cepsim-peers") / f"flink-{VERSION}"
_JARS = str(_HOME / "pyflink" / "lib" / "*")


def _install() -> None:
    if not (_HOME / "pyflink").exists():
        package = f"apache-flink-libraries=={VERSION}"
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", str(_HOME)]
        subprocess.run([*download, package], check=True)
        with zipfile.ZipFile(next(_HOME.glob("*.whl"))) as wheel:
            wheel.extractall(_HOME)
    sources = map(str, Path(__file__).with_name("flink_java").glob("*.java"))
    javac = ["javac", "-nowarn", "-d", str(_HOME), "-cp", _JARS, *sources]
    subprocess.run(javac, check=True, capture_output=True)


def run_flink(name: str, events: pa.Table) -> tuple[float, int]:
    """Seconds (the better of two passes after a warm-up), and the number of matches."""
    _install()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        pyarrow.csv.write_csv(events, path, pyarrow.csv.WriteOptions(quoting_style="none"))
        java = ["java", "-Xms4g", "-Xmx4g", "-Xmn2g", "-XX:+UseParallelGC"]
        output = subprocess.run(
            [*java, "-cp", f"{_HOME}{os.pathsep}{_JARS}", "Bench", name, str(path)],
            env=os.environ | {"P": "2", "REPS": "2"},
            check=True,
            capture_output=True,
            text=True,
        ).stdout
    rate, matches = output.split()[-2:]
    return len(events) / float(rate), int(matches)
