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
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

#: Numbers in an ordinary vector. Rows are padded to a multiple of it.
LANES = 16


class Vector(types.Type):
    """The Numba type of ``lanes`` numbers held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, row_type: Any, row: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, indices)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


@intrinsic(prefer_literal=True)
def load(_: Any, row: Any, index: Any, lanes: Any) -> Any:
    """``row[index : index + lanes]`` of a contiguous row."""
    vector = Vector(row.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = _address(context, builder, row, *args[:2], context.get_value_type(vector))
        return builder.load(source, align=1)

    return vector(row, types.intp, lanes), emit


@intrinsic
def store(_: Any, row: Any, index: Any, vector: Any) -> Any:
    """Write ``vector`` into a contiguous row, from ``index`` on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, row, *args[:2], args[2].type), align=1)

    return types.void(row, types.intp, vector), emit


@intrinsic
def prefetch(_: Any, row: Any, index: Any) -> Any:
    """Start to bring the cache line of ``row[index]`` in from memory."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address, int32 = _address(context, builder, row, *args, ir.IntType(8)), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # To read, as data.

    return types.void(row, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """``value`` in every lane."""
    vector = Vector(value, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
        return _pick(builder, first, [0] * vector.lanes)

    return vector(value, lanes), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """``a + b``."""
    return a(a, b), lambda _, builder, __, args: _add(builder, *args)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """``a - b``, of floats."""
    return a(a, b), lambda _, builder, __, args: builder.fsub(*args)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, of floats, fused where the processor can."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [args[0].type] * 3)
        name = f"llvm.fmuladd.v{a.lanes}f{a.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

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
            rest = _add(builder, _pick(builder, rest, low), _pick(builder, rest, high))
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
        even, odd = (_pick(builder, products, range(first, n, 2)) for first in (0, 1))
        return builder.add(builder.add(even, odd), args[2])

    return a(a, b, c), emit


@intrinsic
def floats_at(_: Any, address: Any, length: Any) -> Any:
    """The float32 row at an address. Its owner must keep the memory alive."""
    row_type = types.float32[::1]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        row, size = context.make_array(row_type)(context, builder), args[1].type(4)
        data = builder.inttoptr(args[0], row.data.type)
        layout = {"shape": [args[1]], "strides": [size], "itemsize": size}
        context.populate_array(row, data=data, meminfo=None, **layout)
        return row._getvalue()

    return row_type(types.int64, types.intp), emit
