"""The two innermost loops, as tiles of vector sums that stay in registers.

LLVM's vectoriser will not hold twenty sums across a loop, so these loops are spelled out for it.
Only a kernel can call them. They check no bounds: callers pad their arrays to whole tiles.
"""

import platform
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic


def _vector_registers() -> tuple[int, int]:
    """The floats in a register, and the number of registers."""
    if platform.machine().lower() in ("arm64", "aarch64"):
        return 4, 32
    # What numba keys its cache on, so that a cached kernel always has the tiles that we pad for.
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if chosen is None else chosen
    return (16, 32) if "+avx512f" in features.split(",") else (8, 16)


LANES, _REGISTERS = _vector_registers()
ROWS, COLUMNS = 5, _REGISTERS // 8  # the other registers hold the operands

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)
_intrinsic: Callable[..., Callable[..., None]] = intrinsic  # numba supplies the first argument


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(size: int) -> np.ndarray:
    """Floats that start on a cache line, since a load across two lines costs double."""
    buffer = np.zeros(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size]


class _Array:
    """A float32 or integer array argument. Indices are Python or LLVM integers."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.data = array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)

    def pointer(self, *index: Any) -> ir.Value:
        *outer, last = (cgutils.intp_t(i) if isinstance(i, int) else i for i in index)
        row = cgutils.get_item_pointer2(
            None, self.builder, self.data, self.shape[:-1], self.strides[:-1], "A", outer
        )
        return self.builder.gep(row, [last])

    def item(self, *index: Any) -> ir.Value:
        return self.builder.load(self.pointer(*index))


def _load(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _store(builder: ir.IRBuilder, vector: ir.Value, pointer: ir.Value) -> None:
    builder.store(vector, builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _sum_products(
    builder: ir.IRBuilder,
    steps: _Array,
    rows: int,
    row_operand: Callable[[int, ir.Value], ir.Value],
    column_starts: Sequence[ir.Value],
) -> dict[tuple[int, int], ir.Value]:
    """For each row and column, the sum over k of row_operand(row, k) * column[steps[k]]."""
    sums = {
        (row, column): cgutils.alloca_once_value(builder, _VECTOR(None))
        for row in range(rows)
        for column in range(COLUMNS)
    }
    with cgutils.for_range(builder, steps.shape[0]) as loop:
        step = steps.item(loop.index)
        columns = [_load(builder, builder.gep(start, [step])) for start in column_starts]
        for row in range(rows):
            operand = row_operand(row, loop.index)
            for column, vector in enumerate(columns):
                total = sums[row, column]
                product = builder.fmul(operand, vector, flags=_FAST)
                builder.store(builder.fadd(builder.load(total), product, flags=_FAST), total)
    return {place: builder.load(total) for place, total in sums.items()}


def _emitter(emit: Callable[..., None]) -> Callable[..., Any]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args, values, strict=True)
        emit(builder, *(_Array(context, builder, *argument) for argument in arguments))
        return context.get_dummy_value()

    return generate


@_intrinsic
def add_products(_: Any, out: Any, data: Any, rows: Any, columns: Any, steps: Any) -> Any:
    """out[r, c, lane] += Σₖ data[rows[r] + steps[k] + lane] * data[columns[c] + steps[k] + lane]"""

    def emit(
        builder: ir.IRBuilder, out: _Array, data: _Array, rows: _Array, cols: _Array, steps: _Array
    ) -> None:
        starts = [data.pointer(rows.item(row)) for row in range(ROWS)]
        sums = _sum_products(
            builder,
            steps,
            ROWS,
            lambda row, k: _load(builder, builder.gep(starts[row], [steps.item(k)])),
            [data.pointer(cols.item(column)) for column in range(COLUMNS)],
        )
        for (row, column), total in sums.items():
            target = out.pointer(row, column, 0)
            _store(builder, builder.fadd(_load(builder, target), total), target)

    return types.void(out, data, rows, columns, steps), _emitter(emit)


@_intrinsic
def raise_to_responses(_: Any, out: Any, data: Any, weights: Any, steps: Any) -> Any:
    """out[r, p] = max(out[r, p], Σₖ weights[r, k] * data[steps[k] + p]), p < COLUMNS * LANES

    It takes ROWS rows of weights, or all that there are.
    """

    def emit(
        builder: ir.IRBuilder, out: _Array, data: _Array, weights: _Array, steps: _Array
    ) -> None:
        for rows in range(1, ROWS + 1):
            test = "==" if rows < ROWS else ">="
            with builder.if_then(builder.icmp_signed(test, weights.shape[0], cgutils.intp_t(rows))):
                sums = _sum_products(
                    builder,
                    steps,
                    rows,
                    lambda row, k: _broadcast(builder, weights.item(row, k)),
                    [data.pointer(column * LANES) for column in range(COLUMNS)],
                )
                for (row, column), total in sums.items():
                    target = out.pointer(row, column * LANES)
                    held = _load(builder, target)
                    larger = builder.fcmp_ordered(">", total, held)
                    _store(builder, builder.select(larger, total, held), target)

    return types.void(out, data, weights, steps), _emitter(emit)
