"""Explicit vectors for Numba.

Left to itself, the compiler vectorises a sum only if it may reorder it. Writing the vectors out
fixes the order, so that results are reproducible and fast at once. The operations are plain LLVM,
which maps them to whatever the processor offers.

Each ``@intrinsic`` receives the Numba types of its arguments, and returns its signature with a
function that emits its code.
"""

from typing import Any

from llvmlite import ir
from numba import types

from avalanche_gln.models._kernels import llvm
from avalanche_gln.models._kernels.llvm import Vector, intrinsic

#: Numbers in an ordinary vector. Rows are padded to a multiple of it.
LANES = 16


@intrinsic
def load(_: Any, row: Any, index: Any, lanes: Any) -> Any:
    """``row[index : index + lanes]`` of a contiguous row."""
    vector = Vector(row.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = llvm.address(context, builder, row, args, context.get_value_type(vector))
        return builder.load(source, align=1)

    return vector(row, types.intp, lanes), emit


@intrinsic
def store(_: Any, row: Any, index: Any, vector: Any) -> Any:
    """Write ``vector`` into a contiguous row, from ``index`` on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], llvm.address(context, builder, row, args, args[2].type), align=1)

    return types.void(row, types.intp, vector), emit


@intrinsic
def load_ragged(_: Any, row: Any, index: Any) -> Any:
    """`load` of `LANES` numbers, with zeros beyond the end of a row that is not padded."""
    vector = Vector(row.dtype, LANES)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = ir.Constant(context.get_value_type(vector), None)
        source = llvm.masked(context, builder, row, args, zeros.type)
        name = f"llvm.masked.load.{llvm.suffix(row.dtype, LANES)}.p0"
        return llvm.call(builder, name, zeros.type, *source, zeros)

    return vector(row, types.intp), emit


@intrinsic
def store_ragged(_: Any, row: Any, index: Any, vector: Any) -> Any:
    """`store` of `LANES` numbers, or of as many as fit a row that is not padded."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target = llvm.masked(context, builder, row, args, args[2].type)
        name = f"llvm.masked.store.{llvm.suffix(row.dtype, LANES)}.p0"
        fits = builder.extract_element(target[2], ir.IntType(32)(LANES - 1))
        with builder.if_else(fits, likely=True) as (whole, part):
            with whole:  # A masked store is slow on AMD's processors without AVX-512.
                builder.store(args[2], target[0], align=1)
            with part:
                llvm.call(builder, name, ir.VoidType(), args[2], *target)

    return types.void(row, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, row: Any, index: Any) -> Any:
    """Start to bring the cache line of ``row[index]`` in from memory.

    It goes to the second-level cache, which can await more lines at once than the first.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address, int32 = llvm.address(context, builder, row, args, ir.IntType(8)), ir.IntType(32)
        to_read, second_level, as_data = int32(0), int32(2), int32(1)
        llvm.call(
            builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, second_level, as_data
        )

    return types.void(row, types.intp), emit


@intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """``value`` in every lane."""
    value = types.unliteral(value)
    vector = Vector(value, lanes.literal_value)
    return vector(value, lanes), lambda _, builder, __, args: llvm.splat(
        builder, args[0], vector.lanes
    )


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """``a + b``."""
    return a(a, b), lambda _, builder, __, args: llvm.add(builder, *args)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """``a - b``, of floats."""
    return a(a, b), lambda _, builder, __, args: builder.fsub(*args)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, of floats, fused where the processor can."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return llvm.call(
            builder, f"llvm.fmuladd.{llvm.suffix(a.dtype, a.lanes)}", args[0].type, *args
        )

    return a(a, b, c), emit


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where the float ``a`` is less than ``b``, else ``otherwise``."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return then(a, b, then, otherwise), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """A float32 vector as float64."""
    wide = Vector(types.float64, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(wide))

    return wide(vector), emit


@intrinsic
def to_float(_: Any, vector: Any) -> Any:
    """An integer vector as float32."""
    floats = Vector(types.float32, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(floats))

    return floats(vector), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """``vector[index]``."""
    signature = vector.dtype(vector, types.intp)
    return signature, lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, added half onto half."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        rest = args[0]
        while (half := rest.type.count // 2) > 0:
            low, high = range(half), range(half, 2 * half)
            rest = llvm.add(builder, llvm.pick(builder, rest, low), llvm.pick(builder, rest, high))
        return builder.extract_element(rest, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def multiply_add_pairs(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a.low * b.low + a.high * b.high + c``, where each int32 lane holds two int16.

    On x86 this is one instruction, with twice the throughput of float32.
    """

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        n = 2 * a.lanes
        short, long = (ir.VectorType(ir.IntType(bits), n) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(v, short), long) for v in args[:2]))
        even, odd = (llvm.pick(builder, products, range(first, n, 2)) for first in (0, 1))
        return builder.add(builder.add(even, odd), args[2])

    return a(a, b, c), emit
