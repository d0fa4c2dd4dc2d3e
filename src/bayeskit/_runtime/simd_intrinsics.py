"""The Numba implementations of `simd`. LLVM splits its vectors to suit any processor.

Each is typed and lowered directly: an `overload` would be compiled as a function of its own.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from bayeskit._runtime import simd

_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), simd.SIMD_WIDTH)
_LANE_MASK = ir.IntType(simd.SIMD_WIDTH)
_CACHE_LINE_BITS = 512
_OPERATORS = {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of `SIMD_WIDTH` floats."""

    def __init__(self) -> None:
        super().__init__(name="Vector")


_NUMBA_VECTOR = VectorType()
register_model(VectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)
)


def _is_table(table: Any) -> bool:
    return isinstance(table, types.Array) and table.layout == "C" and table.dtype == types.float64


def _infer_arithmetic_type(*operands: Any) -> Any:
    """Return the vector type if one operand is a vector and the others are vectors or floats."""
    return _NUMBA_VECTOR if {*operands} - {types.float64} == {_NUMBA_VECTOR} else None


def _cast_indices(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments after the first as signed integers of a pointer's width."""
    indices = zip(args[1:], signature.args[1:], strict=True)
    return [context.cast(builder, index, index_type, types.intp) for index, index_type in indices]


def _emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the address of a vector, from the arguments (table, row, ...)."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(table.data, _LLVM_VECTOR.as_pointer()), [row])


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_emit_address(context, builder, signature, args), align=8)


def _emit_cell_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit one load if the cells are contiguous and in bounds, or else one for each lane."""
    matrix_type = signature.args[0]
    matrix = context.make_array(matrix_type)(context, builder, args[0])
    row, column = _cast_indices(context, builder, signature, args)
    last_column = builder.sub(builder.extract_value(matrix.shape, 1), column.type(1))
    columns = [builder.add(column, column.type(lane)) for lane in range(simd.SIMD_WIDTH)]
    is_contiguous = builder.and_(
        cgutils.true_bit if matrix_type.layout == "C" else cgutils.false_bit,
        builder.icmp_signed("<=", columns[-1], last_column),
    )

    def emit_address(index: Any) -> Any:
        return cgutils.get_item_pointer(context, builder, matrix_type, matrix, [row, index])

    result = cgutils.alloca_once(builder, _LLVM_VECTOR)
    with builder.if_else(is_contiguous) as (contiguous_block, gather_block):
        with contiguous_block:
            address = builder.bitcast(emit_address(column), _LLVM_VECTOR.as_pointer())
            builder.store(builder.load(address, align=1), result)
        with gather_block:
            vector = _LLVM_VECTOR(None)
            for lane, index in enumerate(columns):
                is_in_bounds = builder.icmp_signed("<", index, last_column)
                cell = builder.load(emit_address(builder.select(is_in_bounds, index, last_column)))
                vector = builder.insert_element(vector, cell, ir.IntType(32)(lane))
            builder.store(vector, result)
    return builder.load(result)


def _emit_selection(_: Any, builder: Any, __: Any, args: Any) -> Any:
    values, if_observed, if_missing = (_emit_broadcast(builder, value) for value in args)
    return builder.select(builder.fcmp_ordered("ord", values, values), if_observed, if_missing)


def _emit_missing_test(_: Any, builder: Any, __: Any, args: Any) -> Any:
    lane_bits = builder.bitcast(builder.fcmp_unordered("uno", *args, *args), _LANE_MASK)
    return builder.icmp_unsigned("!=", lane_bits, _LANE_MASK(0))


def _emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _emit_address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type = signature.args[0]
    cells = context.make_array(array_type)(context, builder, args[0]).data
    start, count = _cast_indices(context, builder, signature, args)
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
    step = start.type(_CACHE_LINE_BITS // array_type.dtype.bitwidth)
    with cgutils.for_range_slice(builder, start.type(0), count, step) as (offset, _):
        address = builder.bitcast(builder.gep(cells, [builder.add(start, offset)]), pointer)
        builder.call(hint, [address, flag(0), flag(3), flag(1)])  # read, high locality, data cache
    return context.get_dummy_value()


def _emit_broadcast(builder: Any, value: Any) -> Any:
    if value.type == _LLVM_VECTOR:
        return value
    first = builder.insert_element(_LLVM_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, first, ir.VectorType(ir.IntType(32), simd.SIMD_WIDTH)(None)
    )


def _emit_multiply_add(_: Any, builder: Any, __: Any, args: Any) -> Any:
    function_type = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
    name = f"llvm.fmuladd.v{simd.SIMD_WIDTH}f64"
    fused = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(fused, [_emit_broadcast(builder, value) for value in args])


def _emit_instruction(instruction: str, _: Any, builder: Any, __: Any, args: Any) -> Any:
    return getattr(builder, instruction)(*(_emit_broadcast(builder, value) for value in args))


def _register_function(
    function: Callable[..., Any],
    infer_type: Callable[..., Any],
    emit_code: Callable[..., Any],
    *argument_types: tuple[Any, ...],
) -> None:
    """Register `function`'s return type, and its code for each tuple of `argument_types`."""
    type_callable(function)(lambda _: infer_type)
    for arguments in argument_types:
        lower_builtin(function, *arguments)(emit_code)


_register_function(
    simd.broadcast_vector,
    lambda value: _NUMBA_VECTOR,
    lambda _, builder, __, args: _emit_broadcast(builder, args[0]),
    (types.float64,),
)
_register_function(
    simd.load_vector,
    lambda table, row: _NUMBA_VECTOR if _is_table(table) else None,
    _emit_load,
    (types.Array, types.Integer),
)
_register_function(
    simd.load_cells,
    lambda matrix, row, column: _NUMBA_VECTOR if matrix.dtype == types.float64 else None,
    _emit_cell_load,
    (types.Array, types.Integer, types.Integer),
)
_register_function(
    simd.select_observed,
    lambda values, if_observed, if_missing: _infer_arithmetic_type(values, if_observed, if_missing),
    _emit_selection,
    (VectorType, types.Any, types.Any),
)
_register_function(
    simd.has_missing_lane, lambda values: types.boolean, _emit_missing_test, (VectorType,)
)
_register_function(
    simd.store_vector,
    lambda table, row, vector: types.none if _is_table(table) else None,
    _emit_store,
    (types.Array, types.Integer, VectorType),
)
_register_function(
    simd.prefetch_cells,
    lambda array, start, count: types.none,
    _emit_prefetch,
    (types.Array, types.Integer, types.Integer),
)
_register_function(
    simd.multiply_add,
    lambda left, right, total: _infer_arithmetic_type(left, right, total),
    _emit_multiply_add,
    (types.Any, types.Any, types.Any),
)
for _instruction, _operators in _OPERATORS.items():
    for _operator in _operators:
        _register_function(
            _operator,
            lambda left, right: _infer_arithmetic_type(left, right),
            partial(_emit_instruction, _instruction),
            (VectorType, VectorType),
            (VectorType, types.Float),
            (types.Float, VectorType),
        )
