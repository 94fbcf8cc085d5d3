"""Workers that share a kernel cache compile each kernel once."""

import os
import subprocess
import sys

# The first to compile goes on only once both have asked for the kernel.
WORKER = """
import os, sys, time
from numba.core import event
from cepsim.compile_once import compile_once
from cepsim.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x

class Hold(event.Listener):
    def on_start(self, started):
        print("compiled")
        while len(os.listdir("asked")) < 2:
            time.sleep(0.05)

    def on_end(self, ended):
        pass

class Asked(Hold):
    def on_start(self, started):
        open(f"asked/{os.getpid()}", "w").close()

event.register("numba:compile", Hold())
event.register("numba:compiler_lock", Asked())
compile_once()
assert double(21) == 42
"""


def test_the_second_worker_waits_and_loads(tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    (tmp_path / "asked").mkdir()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "worker.py"], **options) for _ in range(2)]
    assert sorted(each.communicate()[0] for each in workers) == [b"", b"compiled\n"]
    assert [each.returncode for each in workers] == [0, 0]
