"""SIMD vectors for kernels: one CPU instruction operates on all lanes at once.

``load(array, start, 16)`` returns 16 consecutive elements as one vector. Operators apply lane by
lane, a scalar is broadcast to every lane, and comparisons return masks. The functions here accept
scalars too, so one kernel can serve both. LLVM maps vectors onto the registers that the CPU has.
Nothing is bounds-checked: arrays carry their own padding.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class SimdVector(types.Type):
    """Numba's type for a vector of ``lane_count`` values of ``dtype``."""

    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(f"SimdVector({dtype}, {lane_count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, vector_type.lane_count))


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Any) -> Any:
    """Return ``value`` as a vector of ``vector_type``, broadcasting it if it is a scalar."""
    if isinstance(value_type, SimdVector):
        return value
    if not isinstance(vector_type, SimdVector):
        return context.cast(builder, value, value_type, vector_type)
    undefined = ir.Constant(context.get_value_type(vector_type), None)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, undefined, ir.VectorType(ir.IntType(32), vector_type.lane_count)(None)
    )


def _get_vector_pointer(
    context: Any, builder: Any, signature: Any, args: Any, vector_type: SimdVector
) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(
        builder.gep(data, [args[1]]), context.get_value_type(vector_type).as_pointer()
    )


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, start: Any, lane_count: Any) -> Any:
    """Read ``lane_count`` (a compile-time constant) elements of a contiguous array."""
    vector_type = SimdVector(array.dtype, lane_count.literal_value)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _get_vector_pointer(context, builder, signature, args, vector_type), align=1
        )

    return vector_type(array, types.intp, lane_count), emit_code


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector into a contiguous array of the same element type."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2], _get_vector_pointer(context, builder, signature, args, vector), align=1
        )

    return (
        (types.void(array, types.intp, vector), emit_code) if array.dtype == vector.dtype else None
    )


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select by ``mask``, lane by lane. Two scalars under a vector mask give float32 lanes."""
    default_type = (
        SimdVector(types.float32, mask.lane_count)
        if isinstance(mask, SimdVector)
        else types.float64
    )
    vector_type = next(
        (option for option in (if_true, if_false) if isinstance(option, SimdVector)), default_type
    )

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        options = (
            _broadcast(context, builder, args[i], signature.args[i], vector_type) for i in (1, 2)
        )
        return builder.select(args[0], *options)

    return vector_type(mask, if_true, if_false), emit_code


@intrinsic
def pack_mask(_: Any, mask: Any) -> Any:
    """Pack a mask into an int64, lane 0 in the lowest bit."""
    width = mask.lane_count if isinstance(mask, SimdVector) else 1

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(width)), ir.IntType(64))

    return types.int64(mask), emit_code


@intrinsic
def find_lowest_bit(_: Any, integer: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero int64."""
    return types.int64(types.int64), lambda c, builder, s, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic
def increment_atomically(_: Any, counter: Any) -> Any:
    """Increment ``counter[0]`` (int64) atomically, and return its previous value."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit_code


@intrinsic
def broadcast_like(_: Any, vector: Any, value: Any) -> Any:
    """Return a scalar broadcast to the type of ``vector``."""
    return vector(vector, value), lambda c, builder, s, args: _broadcast(
        c, builder, args[1], value, vector
    )


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """Read an unsigned integer array at each lane's index. Indices and results are floats."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        integer = ir.IntType(32)
        offsets = result = builder.fptosi(args[1], ir.VectorType(integer, indices.lane_count))
        for lane in map(integer, range(indices.lane_count)):
            value = builder.load(builder.gep(data, [builder.extract_element(offsets, lane)]))
            result = builder.insert_element(result, builder.zext(value, integer), lane)
        return builder.sitofp(result, args[1].type)

    return indices(array, indices), emit_code


def _create_float_intrinsic(name: str) -> Any:
    def resolve_type(_: Any, vector: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            function_type = ir.FunctionType(args[0].type, [args[0].type])
            shape, dtype = (
                (f"v{vector.lane_count}", vector.dtype)
                if isinstance(vector, SimdVector)
                else ("", vector)
            )
            symbol = f"llvm.{name}.{shape}f{dtype.bitwidth}"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, function_type, symbol), args
            )

        return vector(vector), emit_code

    return intrinsic(resolve_type)


sqrt, floor, absolute = map(_create_float_intrinsic, ("sqrt", "floor", "fabs"))


def _define_binary_operation(
    function: Any, emit_code: Callable[..., Any], returns_mask: bool = False
) -> None:
    """Register ``function(a, b)`` for vectors, generated by ``emit_code(builder, dtype, a, b)``."""

    def resolve_type(a: Any, b: Any) -> SimdVector | None:
        vector_type, other = (a, b) if isinstance(a, SimdVector) else (b, a)
        if isinstance(vector_type, SimdVector) and (
            vector_type == other or isinstance(other, types.Number)
        ):
            return (
                SimdVector(types.boolean, vector_type.lane_count) if returns_mask else vector_type
            )
        return None

    def lower_operation(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = next(
            value_type for value_type in signature.args if isinstance(value_type, SimdVector)
        )
        a, b = (
            _broadcast(context, builder, args[i], signature.args[i], vector_type) for i in (0, 1)
        )
        return emit_code(builder, vector_type.dtype, a, b)

    type_callable(function)(lambda context: resolve_type)
    for pair in ((SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector)):
        lower_builtin(function, *pair)(lower_operation)


def _create_arithmetic_emitter(name: str) -> Callable[..., Any]:
    def emit_code(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, f"f{name}" if isinstance(dtype, types.Float) else name)(a, b)

    return emit_code


def _create_comparison_emitter(symbol: str) -> Callable[..., Any]:
    def emit_code(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, a, b)
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit_code


def _create_extremum_emitter(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(
        _create_comparison_emitter(symbol)(builder, dtype, a, b), a, b
    )


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define_binary_operation(getattr(operator, _name), _create_arithmetic_emitter(_name))
_define_binary_operation(operator.truediv, _create_arithmetic_emitter("div"))
_define_binary_operation(operator.lshift, _create_arithmetic_emitter("shl"))
_define_binary_operation(
    operator.rshift, _create_arithmetic_emitter("lshr")
)  # Logical: lanes of int64 hold bit masks.
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "ne": "!=",
    "eq": "==",
}.items():
    _define_binary_operation(
        getattr(operator, _name), _create_comparison_emitter(_symbol), returns_mask=True
    )
_define_binary_operation(min, _create_extremum_emitter("<"))
_define_binary_operation(max, _create_extremum_emitter(">"))
