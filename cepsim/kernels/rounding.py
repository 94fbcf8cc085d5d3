"""The float operations that a GPU would round differently, made to give the CPU's bits."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from cepsim.kernels.jit import inlined


def _same_on_gpu(plain: Any, instruction: str, library_function: str) -> None:
    """Compile a function to an LLVM instruction, or for a GPU to a call of its exact version."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if not builder.module.triple.startswith("nvptx"):
            return getattr(builder, instruction)(*arguments)
        signature = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        exact = cgutils.get_or_insert_function(builder.module, signature, library_function)
        return builder.call(exact, arguments)

    @intrinsic
    def operation(_context: Any, _a: Any, _b: Any) -> Any:
        return numba.float64(numba.float64, numba.float64), generate

    overload(plain, strict=False, inline="always")(lambda a, b: lambda a, b: operation(a, b))


def product(a: float, b: float) -> float:
    """A GPU would fuse it with the sum that follows, and round once instead of twice."""
    return a * b


def _truncated_remainder(a: float, b: float) -> float:
    """A GPU would work it out from a rounded quotient."""
    return np.fmod(a, b)


_same_on_gpu(product, "fmul", "__nv_dmul_rn")
_same_on_gpu(_truncated_remainder, "frem", "__nv_fmod")


@inlined
def remainder(a: float, b: float) -> float:
    """It takes the divisor's sign."""
    left = _truncated_remainder(a, b)
    return left + b if left != 0 and (left < 0) != (b < 0) else left
