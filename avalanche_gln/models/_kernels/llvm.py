"""The vector type, and pieces of LLVM code that the operations in `simd` are made of."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make an operation for kernels. They call it without the first argument, Numba's context."""
    return extending.intrinsic(prefer_literal=True)(definition)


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


def address(context: Any, builder: Any, row_type: Any, args: Any, vector: Any) -> Any:
    """A pointer to the ``vector`` at ``row[index]``, the first two of ``args``."""
    row, index = args[:2]
    data = context.make_array(row_type)(context, builder, row).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def pick(builder: Any, vector: Any, lanes: Any) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, indices)


def splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return pick(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), [0] * lanes)


def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if isinstance(a.type.element, ir.IntType) else builder.fadd(a, b)


def masked(context: Any, builder: Any, row_type: Any, args: Any, vector: Any) -> tuple[Any, ...]:
    """The address of a vector in a row, an alignment, and which lanes lie inside the row."""
    left = builder.sub(context.make_array(row_type)(context, builder, args[0]).nitems, args[1])
    numbers = ir.Constant(ir.VectorType(left.type, vector.count), list(range(vector.count)))
    inside = builder.icmp_signed("<", numbers, splat(builder, left, vector.count))
    return address(context, builder, row_type, args, vector), ir.IntType(32)(1), inside


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def suffix(dtype: Any, lanes: int) -> str:
    return f"v{lanes}{dtype.name[0]}{dtype.bitwidth}"
