"""Checks that need a process of their own, since Numba reads its CUDA settings once.

python -m tests.cuda_checks ptx | conformance [EVERY] | campaign CASES
"""

import argparse
import re
from itertools import count
from types import SimpleNamespace

import cepsim
from tests.support import check_conformance, stream


def ptx():
    """Every kernel compiles for sm_90, with no fused or inexact arithmetic."""
    from numba import cuda
    from numba.cuda import dispatcher
    from numba.cuda.typing.typeof import typeof

    from cepsim.engines.cdp import threads
    from cepsim.engines.cdp.cuda_device import CudaSimulator, thread_room
    from cepsim.engines.cdp.cuda_feed import CudaColumns, Uploads
    from cepsim.engines.cdp.cuda_kernels import kernel_for
    from cepsim.engines.cdp.device import GpuOptions
    from cepsim.engines.cdp.residence import Residence
    from cepsim.engines.cdp.shape import SHORTCUTS, Shape
    from cepsim.query.compile import compile_plan
    from cepsim.query.read import read_queries

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    events, device = cepsim.read_events(stream("AB")), CudaSimulator()
    plan = compile_plan(read_queries("PATTERN SEQ(A a, B b) WITHIN 5")[0], events, SHORTCUTS)
    shape = Shape(plan, events, True)
    launch = CudaColumns(shape, Residence(device, GpuOptions()), Uploads(events, device)).launch()
    wanted = {
        threads.SELECT_EACH: ["atom.global.add.u64"],
        threads.SELECT_ONE: ["atom.global.max.s64", "atom.global.min.s64"],
        threads.REDUCE: ["bar.sync", ".shared"],
    }
    for kernel in range(threads.REDUCE + 1):
        function = kernel_for(kernel, thread_room(shape)).py_func
        code, _ = cuda.compile_ptx(
            function, (typeof(launch),), cc=(9, 0), device=False, abi="numba"
        )
        assert ".target sm_90" in code
        assert ".extern .func" not in code
        for instruction in wanted.get(kernel, []):
            assert instruction in code, (kernel, instruction)
        # The one product that may be fused is with 2^32, in an integer average. It is exact.
        fused = [line for line in re.findall(r"fma\..*", code) if "0d41F0000000000000" not in line]
        assert fused == [], (kernel, fused)
        assert "cvt.rzi.f64.f64" not in code, "a remainder by division"
        print(f"kernel {kernel}: {len(code):,} bytes of PTX")


def conformance(every=1):
    from tests.test_cdp import runs_on_columns

    turn = count()

    def tried(case):
        return next(turn) % int(every) == 0 and "events" in case

    ran = check_conformance("cdp-cuda", runs_on_columns, tried, upload_events=16)
    assert ran > 150 / int(every)
    print(f"{ran} cases")


def campaign(cases):
    report = cepsim.assert_verified("cdp-cuda", examples=int(cases), seed=5, timeout_s=120)
    assert report.with_matches > report.cases / 2
    print(f"{report.cases} cases")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (ptx, conformance, campaign)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("numbers", nargs="*", type=int)
    given = parser.parse_args()
    checks[given.check](*given.numbers)
