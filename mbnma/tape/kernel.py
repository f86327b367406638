"""The compiled kernel that plays a tape. It has the C signature in which nutpie takes a log density."""

import math
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from mbnma.tape import codes as c

DOUBLES, LONGS = types.CPointer(types.float64), types.CPointer(types.int64)
# Sums may be reordered and products fused, but infinities and NaNs must survive: they signal divergence.
OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
NOT_FINITE = 3  # nutpie takes a positive status as a divergence
TAYLOR = tuple(1 / math.factorial(k) for k in range(13, 0, -1))


@intrinsic
def _pointer(context: Any, address: Any, like: Any) -> Any:
    """Turn an address into a pointer, which is indexed without the checks that keep loops from vectorising."""
    kind = types.CPointer(like.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(address, like), generate


@intrinsic
def _fma(context: Any, a: Any, b: Any, addend: Any) -> Any:
    """a b + addend, which the compiler may fuse but not rearrange."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = arguments[0].type
        kind = numba.core.cgutils.ir.FunctionType(double, [double] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def _from_bits(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


@numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _function(code: int, x: float) -> tuple[float, float]:
    """Return the value and the slope of one of the less common functions."""
    if code == c.LOG:
        return math.log(x), 1 / x
    if code == c.LOG1P:
        return math.log1p(x), 1 / (1 + x)
    if code == c.SQRT:
        root = math.sqrt(x)
        return root, 0.5 / root
    if code == c.ABS:
        return abs(x), 1.0 if x > 0 else -1.0 if x < 0 else 0.0
    if code == c.TANH:
        value = math.tanh(x)
        return value, 1 - value * value
    if code == c.EXPREL:
        if abs(x) < 1e-3:
            return 1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))), 1 / 2 + x * (
                1 / 3 + x * (1 / 8 + x / 30)
            )
        rise = math.expm1(x)
        return rise / x, (rise + 1 - rise / x) / x
    if code == c.LOG1MEXP:
        rest = -math.expm1(x)
        return math.log(rest), 1 - 1 / rest
    if code == c.LOG_NDTR:
        log_height = -0.5 * x * x - 0.5 * math.log(2 * math.pi)
        if x > -35:
            value = math.log(0.5 * math.erfc(-x / math.sqrt(2.0)))
        else:  # erfc underflows, and the asymptotic series is exact to rounding
            s = 1 / (x * x)
            value = log_height - math.log(-x) + math.log1p(-s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))))
        return value, math.exp(log_height - value)
    small = math.exp(-abs(x))
    share = (1 if x > 0 else small) / (1 + small)
    if code == c.SIGMOID:
        return share, small / ((1 + small) * (1 + small))
    return (x if x > 0 else 0.0) + math.log1p(small), share


@numba.cfunc(types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, LONGS), **OPTIONS)
def play(size: int, points: Any, gradient: Any, outputs: Any, header: Any) -> int:
    """Evaluate a tape at some points and, if the header asks, find the gradient of its first output."""
    v, g = _pointer(header[c.CELLS], np.float64), _pointer(header[c.ADJOINTS], np.float64)
    tape, index = _pointer(header[c.CODE], np.int64), _pointer(header[c.INDEX], np.int32)
    wanted, n_outputs = _pointer(header[c.OUTPUT], np.int64), header[c.N_OUTPUTS]
    first, last, start = header[c.FIRST], header[c.LAST], header[c.INPUT]

    for point in range(header[c.POINTS]):
        for i in range(size):
            v[start + i] = points[point * size + i]
        for at in range(5 * first, 5 * last, 5):
            code, out, a, b, n = tape[at], tape[at + 1], tape[at + 2], tape[at + 3], tape[at + 4]
            if code == c.DOT:
                for i in range(n):
                    v[out + i] = 0.0
                for k in range(a + 3, a + 3 * b, 3):
                    v[index[k]] += v[index[k + 1]] * v[index[k + 2]]
            elif code == c.MULTIPLY:
                for i in range(n):
                    v[out + i] = v[a + i] * v[b + i]
            elif code <= c.SUBTRACT:
                sign = 1.0 if code == c.ADD else -1.0
                for i in range(n):
                    v[out + i] = v[a + i] + sign * v[b + i]
            elif code == c.DIVIDE:
                for i in range(n):
                    v[out + i] = v[a + i] / v[b + i]
            elif code == c.GATHER:
                for i in range(n):
                    v[out + i] = v[index[a + i]]
            elif code == c.REPEAT:
                for k in range(a, a + 2 * b, 2):
                    value, copies = v[index[k]], index[k + 1]
                    for i in range(copies):
                        v[out + i] = value
                    out += copies
            elif code == c.SUM:
                for k in range(n):
                    value, source = 0.0, index[a + 2 * k]
                    for i in range(index[a + 2 * k + 1]):
                        value += v[source + i]
                    v[out + k] = value
            elif code <= c.EXPM1:
                # exp(x) = 2^k exp(r), with exp(r) - 1 by its series. Unlike libm's, this loop vectorises,
                # and the exponential is most of the cost of a time course or a hazard.
                minus = 0.0 if code == c.EXP else -1.0
                for i in range(n):
                    x = v[a + i]
                    x = -708.0 if x < -708.0 else math.inf if x > 709.0 else x
                    whole = np.rint(x * 1.4426950408889634) if x <= 709.0 else 0.0
                    r = _fma(whole, -1.9082149292705877e-10, _fma(whole, -0.6931471803691238, x))
                    series = _fma(_fma(_fma(TAYLOR[0], r, TAYLOR[1]), r, TAYLOR[2]), r, TAYLOR[3])
                    series = _fma(_fma(_fma(series, r, TAYLOR[4]), r, TAYLOR[5]), r, TAYLOR[6])
                    series = _fma(_fma(_fma(series, r, TAYLOR[7]), r, TAYLOR[8]), r, TAYLOR[9])
                    series = _fma(_fma(_fma(series, r, TAYLOR[10]), r, TAYLOR[11]), r, TAYLOR[12]) * r
                    power = _from_bits((np.int64(whole) + 1023) << 52)
                    v[out + i] = _fma(power, series, power + minus)
                    v[out + n + i] = _fma(power, series, power)
            else:
                for i in range(n):
                    v[out + i], v[out + n + i] = _function(code, v[a + i])
        for i in range(n_outputs):
            outputs[point * n_outputs + i] = v[wanted[i]]
    if not header[c.GRADIENT]:
        return 0

    # Cells below `start` are constants and settings, whose adjoints nothing reads.
    for i in range(start, header[c.END]):
        g[i] = 0.0
    g[wanted[0]] = 1.0
    for at in range(5 * last - 5, 5 * first - 5, -5):
        code, out, a, b, n = tape[at], tape[at + 1], tape[at + 2], tape[at + 3], tape[at + 4]
        if code == c.DOT:
            fixed = a + 3 + 3 * index[a + 1]
            for k in range(a + 3, fixed, 3):
                value, left, right = g[index[k]], index[k + 1], index[k + 2]
                g[left] += value * v[right]
                g[right] += value * v[left]
            for k in range(fixed, a + 3 * b, 3):
                g[index[k + 1]] += g[index[k]] * v[index[k + 2]]
        elif code == c.MULTIPLY or code >= c.EXP:
            b = b if code == c.MULTIPLY else out + n
            if a >= start:
                for i in range(n):
                    g[a + i] += g[out + i] * v[b + i]
            if b >= start and code == c.MULTIPLY:
                for i in range(n):
                    g[b + i] += g[out + i] * v[a + i]
        elif code <= c.SUBTRACT:
            sign = 1.0 if code == c.ADD else -1.0
            if a >= start:
                for i in range(n):
                    g[a + i] += g[out + i]
            if b >= start:
                for i in range(n):
                    g[b + i] += sign * g[out + i]
        elif code == c.DIVIDE:
            for i in range(n):
                g[out + i] /= v[b + i]
            for i in range(n):
                g[a + i] += g[out + i]
            for i in range(n):
                g[b + i] -= g[out + i] * v[out + i]
        elif code == c.GATHER:
            for i in range(n):
                g[index[a + i]] += g[out + i]
        elif code == c.REPEAT:
            for k in range(a, a + 2 * b, 2):
                value, copies = 0.0, index[k + 1]
                for i in range(copies):
                    value += g[out + i]
                g[index[k]] += value
                out += copies
        else:
            for k in range(n):
                value, source = g[out + k], index[a + 2 * k]
                for i in range(index[a + 2 * k + 1]):
                    g[source + i] += value

    check = outputs[0]
    for i in range(size):
        gradient[i] = g[start + i]
        check += g[start + i]
    return 0 if math.isfinite(check) else NOT_FINITE


@numba.cfunc(types.int64(types.int64, types.int64, DOUBLES, DOUBLES, LONGS), **OPTIONS)
def keep(size: int, kept: int, point: Any, draw: Any, header: Any) -> int:
    """Store a draw as it is. Coefficients are worked out afterwards, for all draws at once."""
    for i in range(size):
        draw[i] = point[i]
    return 0
