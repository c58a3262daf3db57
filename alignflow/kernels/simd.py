"""Vectors of 64 bytes for kernels, written as portable LLVM IR.

LLVM maps each vector to one AVX-512 register, two AVX2 registers or four NEON registers. The
arithmetic is the same on all of them, so results agree to the last bit. Offsets count elements
from the start of a contiguous array, whatever its shape, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

VECTOR_BYTES = 64
_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate on a cache line: a vector that straddles two costs twice as much to load."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -buffer.__array_interface__["data"][0] % VECTOR_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.length = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


register_model(Vector)(_VectorModel)


def _define(operation: Any, on_integers: str, on_floats: str = "") -> None:
    def typer(left, right):  # type: ignore[no-untyped-def]  # Numba compares bare signatures.
        return left if isinstance(left, Vector) and left == right else None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_float = isinstance(signature.return_type.dtype, types.Float)
        return getattr(builder, on_floats if is_float else on_integers)(*arguments)

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, Vector, Vector)(build)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, of: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), of.as_pointer())


def _has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _constant(element: Any, values: Any) -> Any:
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def _repeat(builder: Any, value: Any, length: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, length), None)
    first = builder.insert_element(blank, value, _I32(0))
    return builder.shuffle_vector(first, blank, _constant(_I32, [0] * length))


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at `offset`."""
    vector = Vector(array.dtype)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        of = context.get_value_type(vector)
        return builder.load(
            _address(context, builder, array, arguments[0], arguments[1], of), align=1
        )

    return vector(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at `offset`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, start, value = arguments
        builder.store(value, _address(context, builder, array, target, start, value.type), align=1)

    return types.none(array, types.intp, Vector(array.dtype)), build


@intrinsic
def repeat(typing: Any, value: Any) -> Any:
    """A vector with `value` in every element."""
    vector = Vector(value)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0], vector.length)

    return vector(value), build


@intrinsic
def length_of(typing: Any, vector: Any) -> Any:
    """The number of elements in a vector, as a constant."""
    return types.intp(vector), lambda *_: _I64(vector.length)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector of floats, by halves, so that its order is fixed."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, length = arguments[0], vector.length
        while length > 1:
            length //= 2
            low = builder.shuffle_vector(value, value, _constant(_I32, range(length)))
            high = builder.shuffle_vector(value, value, _constant(_I32, range(length, 2 * length)))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), build


@intrinsic
def add_bits(typing: Any, counters: Any, words: Any, offset: Any, weight: Any) -> Any:
    """Add `weight` to each of 8 x 64 byte counters whose bit is set in the words at `offset`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, source, start, step = arguments
        steps = _repeat(builder, step, 64)
        for index in range(counters.count):
            place = _address(context, builder, words, source, builder.add(start, _I64(index)), _I64)
            # Atomic only so that LLVM loads the word, which is cheaper than extracting it.
            word = builder.load_atomic(place, "monotonic", 8)
            bits = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64))
            before = builder.extract_value(sums, index)
            after = builder.add(before, builder.and_(builder.sext(bits, steps.type), steps))
            sums = builder.insert_value(sums, after, index)
        return sums

    return counters(counters, words, types.intp, types.uint8), build


@intrinsic
def widen(typing: Any, array: Any, offset: Any) -> Any:
    """The 16 bytes at `offset` as a vector of 32-bit integers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _address(
            context, builder, array, arguments[0], arguments[1], ir.VectorType(_I8, 16)
        )
        return builder.zext(builder.load(place, align=1), ir.VectorType(_I32, 16))

    return Vector(types.uint32)(array, types.intp), build


@intrinsic
def usually(typing: Any, condition: Any) -> Any:
    """The condition, with a hint that keeps the rare branch's costs out of the usual one."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        truth = ir.IntType(1)
        return _call(builder, "llvm.expect.i1", truth, arguments[0], truth(1))

    return types.boolean(types.boolean), build


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to fetch the cache line at `offset`, which need not be within the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _address(context, builder, array, arguments[0], arguments[1], _I8)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _I32(0), _I32(3), _I32(1))

    return types.none(array, types.intp), build


@intrinsic
def can_compress(typing: Any) -> Any:
    """Whether `find` is a few instructions on this CPU, and not a loop."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.IntType(1)(_has_avx512(context))

    return types.boolean(), build


@intrinsic
def find(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Which of the 16 entries at `offset` equal `value`: their offsets, packed, and how many."""
    vector = Vector(types.uint32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, start, wanted = arguments
        of = context.get_value_type(vector)
        entries = builder.load(_address(context, builder, array, source, start, of), align=1)
        equal = builder.icmp_unsigned("==", entries, _repeat(builder, wanted, 16))
        offsets = builder.add(
            _repeat(builder, builder.trunc(start, _I32), 16), _constant(_I32, range(16))
        )
        packed = _call(
            builder, "llvm.experimental.vector.compress.v16i32", of, offsets, equal, offsets
        )
        count = builder.ctpop(builder.zext(builder.bitcast(equal, ir.IntType(16)), _I64))
        return context.make_tuple(builder, signature.return_type, (packed, count))

    return types.Tuple((vector, types.intp))(array, types.intp, types.uint32), build


@intrinsic
def look_up(typing: Any, table: Any, offset: Any, indexes: Any, highest: Any) -> Any:
    """`table[offset + indexes]` for 32-bit entries, given that no index exceeds `highest`.

    The table must be readable up to the next multiple of 32 entries.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, start, wanted, last = arguments
        first = _address(context, builder, table, source, start, _I32)
        if _has_avx512(context):
            return _permute(builder, first, wanted, last)
        found = ir.Constant(wanted.type, None)
        for lane in map(_I32, range(16)):
            index = builder.zext(builder.extract_element(wanted, lane), _I64)
            found = builder.insert_element(found, builder.load(builder.gep(first, [index])), lane)
        return found

    return indexes(table, types.intp, indexes, types.intp), build


def _permute(builder: Any, table: Any, indexes: Any, highest: Any) -> Any:
    """Look up 32 entries at a time in registers, which beats a gather several times over."""
    vector = indexes.type

    def within(start: Any) -> Any:
        halves = builder.bitcast(builder.gep(table, [start]), vector.as_pointer())
        low, high = (builder.load(builder.gep(halves, [_I32(half)]), align=1) for half in (0, 1))
        return _call(builder, "llvm.x86.avx512.vpermi2var.d.512", vector, low, indexes, high)

    found = cgutils.alloca_once_value(builder, within(_I64(0)))
    stop = builder.add(highest, _I64(1))
    with cgutils.for_range_slice(builder, _I64(32), stop, _I64(32)) as (start, _):
        reached = builder.icmp_unsigned(
            ">=", indexes, _repeat(builder, builder.trunc(start, _I32), 16)
        )
        builder.store(builder.select(reached, within(start), builder.load(found)), found)
    return builder.load(found)
