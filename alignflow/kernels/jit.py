"""The one place for Numba's options."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: ties must repeat. No parallel: Dask owns the threads.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, keeping the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable folder: compile in every process instead.
        compiled.enable_caching()
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate arrays.

    Leaving out reference counts and the Python wrapper makes it quicker to compile and to call.
    """
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function)
    return cast(Function, compiled)
