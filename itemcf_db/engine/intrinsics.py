"""LLVM intrinsics for vector instructions and prefetching, which Numba does not expose."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _get_element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic  # type: ignore[untyped-decorator]
def add_vector(_: Any, array: Any, start: Any, addends: Any) -> Any:
    """Compute `array[start : start + len(addends)] += addends` as one vector addition."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector_type = ir.VectorType(ir.DoubleType(), len(addends))
        packed = vector_type(ir.Undefined)
        for lane, addend in enumerate(cgutils.unpack_tuple(builder, arguments[2])):
            packed = builder.insert_element(packed, addend, ir.IntType(32)(lane))
        pointer = builder.bitcast(
            _get_element_pointer(context, builder, array, *arguments[:2]), vector_type.as_pointer()
        )
        builder.store(builder.fadd(builder.load(pointer, align=8), packed), pointer, align=8)

    return types.void(array, types.uint64, types.UniTuple(types.float64, len(addends))), generate_ir


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU cache. An out-of-bounds `index` is safe."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        pointer = builder.bitcast(_get_element_pointer(context, builder, array, *arguments), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])

    return types.void(array, types.uint64), generate_ir


@intrinsic  # type: ignore[untyped-decorator]
def select_value(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` or `if_false` without a branch."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), generate_ir


@intrinsic  # type: ignore[untyped-decorator]
def mask_at_least(_: Any, array: Any, start: Any, threshold: Any) -> Any:
    """Return a bit mask of the 16 uint32 from `array[start]` on that are >= `threshold`."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.IntType(32), 16)
        pointer = builder.bitcast(
            _get_element_pointer(context, builder, array, *arguments[:2]), vector_type.as_pointer()
        )
        first_lane = builder.insert_element(vector_type(ir.Undefined), arguments[2], ir.IntType(32)(0))
        thresholds = builder.shuffle_vector(first_lane, first_lane, vector_type(None))
        comparison = builder.icmp_unsigned(">=", builder.load(pointer, align=4), thresholds)
        return builder.zext(builder.bitcast(comparison, ir.IntType(16)), ir.IntType(64))

    return types.uint64(array, types.uint64, types.uint32), generate_ir


@intrinsic  # type: ignore[untyped-decorator]
def mask_nonzero(_: Any, array: Any, start: Any) -> Any:
    """Return a bit mask of the 64 doubles from `array[start]` on that are not zero."""

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.DoubleType(), 64)
        pointer = builder.bitcast(_get_element_pointer(context, builder, array, *arguments), vector_type.as_pointer())
        comparison = builder.fcmp_unordered("!=", builder.load(pointer, align=8), vector_type(None))
        return builder.bitcast(comparison, ir.IntType(64))

    return types.uint64(array, types.uint64), generate_ir


@intrinsic  # type: ignore[untyped-decorator]
def fast_log(_: Any, number: Any) -> Any:
    """Return ln(`number`) for a positive normal double, and otherwise NaN. Unlike the C library's, it vectorizes.

    With number = m * 2^e and the ratio r = (m - 1) / (m + 1), the result is e ln 2 + 2 (r + r^3 / 3 + r^5 / 5 + ...).
    """

    def generate_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        float64 = ir.DoubleType()
        int64 = ir.IntType(64)

        def multiply_add(left: Any, right: Any, addend: Any) -> Any:
            return builder.fadd(builder.fmul(left, right, flags=["contract"]), addend, flags=["contract"])

        # The offset keeps the mantissa between sqrt(1/2) and sqrt(2), where ten terms reach full precision.
        bits = builder.bitcast(arguments[0], int64)
        biased_exponent = builder.lshr(builder.add(bits, int64(0x3FF0000000000000 - 0x3FE6A09E667F3BCD)), int64(52))
        exponent_bits = builder.shl(builder.sub(biased_exponent, int64(1023)), int64(52))
        mantissa = builder.bitcast(builder.sub(bits, exponent_bits), float64)
        # Writing the exponent into the mantissa of 2^52 converts it to a double with vectorizable instructions.
        shifted_exponent = builder.bitcast(builder.or_(biased_exponent, int64(0x433 << 52)), float64)
        exponent = builder.fsub(shifted_exponent, float64(2**52 + 1023))

        ratio = builder.fdiv(builder.fsub(mantissa, float64(1)), builder.fadd(mantissa, float64(1)))
        squared_ratio = builder.fmul(ratio, ratio)
        series = float64(2 / 19)
        for power in range(17, 0, -2):
            series = multiply_add(series, squared_ratio, float64(2 / power))
        result = multiply_add(exponent, float64(math.log(2)), builder.fmul(ratio, series))
        is_normal = builder.icmp_unsigned("<", builder.sub(bits, int64(1 << 52)), int64(0x7FE << 52))
        return builder.select(is_normal, result, float64(math.nan))

    return types.float64(types.float64), generate_ir
