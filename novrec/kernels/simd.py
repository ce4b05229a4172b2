"""Whole-row vector arithmetic for Numba kernels.

A `Vector` is one LLVM vector as wide as a row. LLVM splits it into whatever registers the CPU has, so the same source
runs on AVX-512, AVX2, SSE and NEON. The width is part of the array's type, so a kernel is compiled once for each width.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from novrec.arrays import Floats

LANES = 16  # float32 values in a cache line
LINE_BYTES = 64

VectorRows: TypeAlias = NDArray[np.void]

_INT32 = ir.IntType(32)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int) -> Floats:
    """A float32 matrix, widened so that every row starts on a cache line."""
    size = rows * padded(width)
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data % LINE_BYTES // memory.itemsize
    return memory[start : start + size].reshape(rows, padded(width))


def aligned_copy(matrix: Floats) -> Floats:
    copy = aligned_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def vector_rows(values: Floats, width: int) -> VectorRows:
    """A view of C-ordered float32 values as vectors of the given width, for `load` and `store`."""
    return values.reshape(-1).view(np.dtype([("lanes", np.float32, (width,))]))


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _vector_of(rows: Any) -> Vector:
    """Vector rows load whole. A plain float32 array loads `LANES` values, from any place."""
    return Vector(LANES if rows.dtype == types.float32 else rows.dtype.size // 4)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, element: ir.Type) -> Any:
    """Of `array[index]`, the first two arguments, as a pointer to `element`. There is no wraparound."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), element.as_pointer())


def _call(builder: Any, name: str, result: ir.Type, arguments: list[Any], **options: Any) -> Any:
    declared = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), arguments, **options)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, types.float32), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, vector.width), None))


@intrinsic
def load(typing: Any, rows: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=4)

    return _vector_of(rows)(rows, index), generate


@intrinsic
def store(typing: Any, rows: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.void(rows, index, _vector_of(rows)), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start moving `array[index]` into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, signature, arguments, ir.IntType(8))
        for offset in range(0, context.get_abi_sizeof(context.get_data_type(array.dtype)), LINE_BYTES):
            line = builder.gep(start, [_INT32(offset)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, index), generate


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.width}f32"
        return _call(builder, name, ir.FloatType(), [ir.FloatType()(-0.0), arguments[0]], fastmath=("reassoc",))

    return types.float32(vector), generate


@intrinsic
def lanes_above(typing: Any, vector: Any, bound: Any) -> Any:
    """A number whose bit k says whether lane k exceeds the bound."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", arguments[0], _as_vector(context, builder, arguments[1], bound, vector))
        return builder.zext(builder.bitcast(above, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector, bound), generate


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return bits(bits), lambda context, builder, signature, arguments: builder.cttz(arguments[0], cgutils.true_bit)


@intrinsic
def larger(typing: Any, left: Any, right: Any) -> Any:
    """Lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, right), generate


@intrinsic
def either(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional that never becomes a branch, for conditions that the CPU cannot predict."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator combine a vector with another, or a number with a vector."""

    @intrinsic
    def lanewise(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            spread = _as_vector(context, builder, arguments[0], left, right)
            return getattr(builder, instruction)(spread, arguments[1], flags=("contract",))

        return right(left, right), generate

    @overload(operation)
    def implementation(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if isinstance(right, Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
