"""The one place for Numba's options."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import locket
import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: ties must repeat. No parallel: Dask owns the threads.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba compiles a routine anew for each literal that it is passed; these have a plain type.
ZERO, ONE = cast(int, np.int64(0)), cast(int, np.int64(1))
NO = cast(bool, np.bool_(False))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, keeping the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable folder: compile in every process instead.
        compiled._cache = _ImportAwareCache(function)
        lock = Path(compiled._cache.cache_path, f"{function.__module__}.{function.__name__}.lock")
        compiled.compile = partial(_compile_in_turn, compiled.compile, lock)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate or return arrays.

    Leaving out reference counts and the Python wrapper makes it quicker to compile and to call.
    """
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False)(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a routine that is too small or too hot to be called."""
    compiled = numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)
    return cast(Function, compiled(function))


def view(function: Function) -> Function:
    """Compile a routine that returns part of an array, which only works in place of the call."""
    return cast(Function, numba.njit(**_OPTIONS, inline="always")(function))


def on_compile(announce: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within this, call `announce` whenever a kernel that is not on disk starts to compile."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, event: object) -> None:
            announce()

        def on_end(self, event: object) -> None:
            pass

    return cast(AbstractContextManager[Any], event.install_listener("numba:compile", Listener()))


def _compile_in_turn(load_or_compile: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Of the processes that share a cache, one compiles a kernel and the rest wait and load it."""
    with global_compiler_lock, ExitStack() as turn:
        with suppress(OSError):
            turn.enter_context(locket.lock_file(str(lock)))
        return load_or_compile(signature)


class _ImportAwareCache(FunctionCache):  # type: ignore[misc]
    """Numba watches only a kernel's own file, and would miss a change to a routine it calls."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without importing Numba's whole library, which takes 0.2 s and serves compiling.

        So kernels may not use typed sets or dicts, whose symbols that import would define.
        """
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), _digest(self._py_func.__module__)


@cache
def _digest(module_name: str) -> str:
    """Digest a module's source and that of every kernel module it imports from."""
    module = sys.modules[module_name]
    origins = {getattr(member, "__module__", None) or "" for member in vars(module).values()}
    siblings = sorted(name for name in origins - {module_name} if name.startswith(__package__))
    source = Path(str(module.__file__)).read_bytes()
    return hashlib.sha256(source + "".join(map(_digest, siblings)).encode()).hexdigest()
