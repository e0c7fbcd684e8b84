"""Vector operations on numbers of fewer than 32 bits, and rows that are known by their address."""

from typing import Any

from llvmlite import ir
from numba import types

from avalanche_gln.models._kernels import llvm
from avalanche_gln.models._kernels.llvm import Vector, intrinsic


@intrinsic
def nibbles(_: Any, words: Any, shift: Any) -> Any:
    """From each int32, the four bits at ``shift`` in either half, as a pair of int16."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        shifts, mask = (
            llvm.splat(builder, v, words.lanes) for v in (args[1], args[1].type(0xF000F))
        )
        return builder.and_(builder.lshr(args[0], shifts), mask)

    return words(words, types.int32), emit


@intrinsic
def pair_up(_: Any, numbers: Any) -> Any:
    """A vector of int8 or int16 as half as many pairs of int16."""
    pairs = Vector(types.int32, numbers.lanes // 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        short = builder.sext(args[0], ir.VectorType(ir.IntType(16), numbers.lanes))
        return builder.bitcast(short, context.get_value_type(pairs))

    return pairs(numbers), emit


@intrinsic
def lanes_less(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which the float ``a`` is less than ``b``."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return bits(bits), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def row_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """The row of ``dtype`` at an address. Its owner must keep the memory alive."""
    row_type = dtype.instance_type[::1]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        row = context.make_array(row_type)(context, builder)
        size = args[1].type(row_type.dtype.bitwidth // 8)
        layout = {"shape": [args[1]], "strides": [size], "itemsize": size}
        data = builder.inttoptr(args[0], row.data.type)
        context.populate_array(row, data=data, meminfo=None, **layout)
        return row._getvalue()

    return row_type(types.int64, types.intp, dtype), emit
