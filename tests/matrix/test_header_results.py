"""The shipped headers, run in the simulator against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from tests.sim import harness

THREADS = np.arange(64)
LANE = THREADS % 32


def evaluate(expressions, result_type, *inputs, grid=1, block=64, version=22):
    """Each expression's value in each thread. They see the inputs as x, y and z."""
    names = {"float32": "float", "float64": "double", "float16": "half", "bfloat16": "__hip_bfloat16"}
    count = np.prod(grid) * np.prod(block)

    def spelled(dtype):
        return names.get(np.dtype(dtype).name, f"{np.dtype(dtype).name}_t")

    variables = [(spelled(each.dtype), name) for each, name in zip(inputs, "xyz", strict=False)]
    pointers = "".join(f", {kind}* {name}s" for kind, name in variables)
    source = f"""
    #include <hip/hip_fp16.h>
    #include <hip/hip_bf16.h>
    __global__ void each({spelled(result_type)}* out{pointers}) {{
      int group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      int i = ((group * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      {"".join(f"{kind} {name} = {name}s[i];" for kind, name in variables)}
      {"".join(f"out[{row * count} + i] = {text};" for row, text in enumerate(expressions))}
    }}"""
    program = harness.build(source, version=version)
    arguments = [np.zeros((len(expressions), count), result_type), *inputs]
    after = harness.buffers_after(program, harness.workload(program, "each", arguments, grid, block))
    return dict(zip(expressions, after[0], strict=True))


def check(expected, *arguments, **keywords):
    for text, values in evaluate(list(expected), *arguments, **keywords).items():
        assert_array_equal(values, np.asarray(expected[text]).astype(values.dtype), err_msg=text)


def test_indices_on_three_axes():
    position = np.indices((2, 3, 4, 5, 2, 7)).reshape(6, -1)
    names = [f"{index}.{axis}" for index in ("blockIdx", "threadIdx") for axis in "zyx"]
    expected = dict(zip(names, position, strict=True)) | {
        "gridDim.z": 2,
        "dim3(blockDim).y": 2,
        "warpSize": 32,
    }
    check(expected, np.int32, grid=(4, 3, 2), block=(7, 2, 5))


@pytest.mark.parametrize("version", [22, 23])
def test_shuffles_and_votes(version):
    x = np.random.default_rng(0).integers(0, 2**62, 64)
    votes = np.packbits(x & 1, bitorder="little").view(np.uint32).repeat(32)
    expected = {
        "__lane_id()": LANE,
        "__shfl(x, 35)": x[THREADS - LANE + 3],
        "__shfl(x, i + 1, 8)": np.roll(x.reshape(-1, 8), -1, axis=1).ravel(),
        "__shfl_up(x, 3)": x[np.where(LANE >= 3, THREADS - 3, THREADS)],
        "__shfl_down(x, 5, 16)": x[np.where(THREADS % 16 < 11, THREADS + 5, THREADS)],
        "__shfl_xor(x, 17)": x[THREADS ^ 17],
        "__shfl_xor(x, 8, 8)": x[THREADS & ~8],
        "__shfl_xor_sync(~0ull, short(x), 1)": x[THREADS ^ 1].astype(np.int16),
        "__ballot(x & 1)": votes,
        "__ballot_sync(0xff, x & 1)": votes & 0xFF,
        "i % 2 ? __activemask() : 0": THREADS % 2 * 0xAAAAAAAA,
        "__any(i == 40)": THREADS >= 32,
        "__all(i != 40)": THREADS < 32,
        "__syncthreads_count(x & 1)": (x & 1).sum(),
        "__syncthreads_or(i == 40)": 1,
        "__syncthreads_and(i != 40)": 0,
    }
    check(expected, np.int64, x, version=version)


def test_integer_intrinsics_and_vectors():
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 64), np.uint32)
    x[:3] = 0, 1, 2**31
    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    signed_x, signed_y = x.view(np.int32).astype(np.int64), y.view(np.int32).astype(np.int64)
    expected = {
        "__popc(x)": np.bitwise_count(x),
        "__clz(x)": [32 - a.bit_length() for a, _ in pairs],
        "__clzll(x)": [64 - a.bit_length() for a, _ in pairs],
        "__ffs(x)": [(a & -a).bit_length() for a, _ in pairs],
        "__brev(x)": [int(f"{a:032b}"[::-1], 2) for a, _ in pairs],
        "__umulhi(x, y)": [a * b >> 32 for a, b in pairs],
        "__mulhi(x, y)": signed_x * signed_y >> 32,
        "__umul64hi(uint64_t(x) << 31, y)": [a * b >> 33 for a, b in pairs],
        "__mul24(x, y)": (signed_x << 40 >> 40) * (signed_y << 40 >> 40),
        "__funnelshift_l(x, y, 5)": y << 5 | x >> 27,
        "__funnelshift_r(x, y, 37)": y << 27 | x >> 5,
        "__byte_perm(x, y, 0x4567)": y.byteswap(),
        "min(x, y)": np.minimum(x, y),
        "max(int(x), int(y))": np.maximum(signed_x, signed_y),
        "abs(int(y))": abs(signed_y),
        "(3 * make_uint4(1, 2, x, 4) - uint4(y)).z": 3 * x - y,
        "(~make_uint2(x, y) >> 4)[1]": ~y >> 4,
        "make_uint3(x, y, 1) == make_uint3(x, y, i)": THREADS == 1,
        "__float_as_uint(__uint2float_rn(x))": x.astype(np.float32).view(np.uint32),
        "__float2int_rn(i / 2.f)": np.rint(THREADS / 2),
    }
    check(expected, np.uint32, x, y)


def test_atomics():
    source = """
    __global__ void gather(const int* values, int* ints, unsigned* counts, float* floats, uint64_t* total) {
      int i = blockIdx.x * blockDim.x + threadIdx.x, value = values[i];
      atomicAdd(ints, value), atomicSub(ints + 1, value);
      atomicMin(ints + 2, value), atomicMax(ints + 3, value);
      atomicOr(ints + 4, value & 0x5ff), atomicXor_system(ints + 5, value);
      atomicAdd(ints + 6, atomicExch(ints + 7, 9));
      if (atomicCAS(ints + 8, 0, 5) == 0) atomicAdd(ints + 9, 1);
      atomicInc(counts, 9), atomicDec(counts + 1, 9);
      atomicAdd(floats, value), atomicMin(floats + 1, value);
      atomicAdd(total, 1ull << 40);
    }"""
    values = np.random.default_rng(0).integers(-1000, 1000, 128, np.int32)
    ints = [values.sum(), -values.sum(), values.min(), values.max(), np.bitwise_or.reduce(values & 0x5FF)]
    ints += [np.bitwise_xor.reduce(values), 127 * 9, 9, 5, 1]
    expected = (
        np.int32(ints),
        np.uint32([8, 2]),
        np.float32([values.sum(), values.min()]),
        np.uint64([1 << 47]),
    )
    program = harness.build(source)
    outputs = [harness.Out(each, np.zeros_like(each)) for each in expected]
    assert harness.failures(program, harness.workload(program, "gather", [values, *outputs], 2, 64), 3) == []


MATHS = {
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "fabs")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan")},
    **{name: getattr(special, name) for name in ("erf", "erfc", "exp10")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
MATHS_OF_TWO = {name: getattr(np, name) for name in ("pow", "atan2", "hypot", "fmod", "fmin", "copysign")}
EDGES = [0.0, -0.0, 1, -1, 0.5, 2, -3, 10, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 1e-14)])
def test_maths(dtype, tolerance):
    rng = np.random.default_rng(0)
    edges = np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))
    spread = rng.normal(size=(2, 135)) * 10 ** rng.uniform([[-9], [-1]], [[3], [0.5]], (2, 135))
    x, y = np.hstack([edges, spread, rng.normal(0, 2, (2, 64))]).astype(dtype)
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64), y.astype(np.float64)
        expected = {f"{name}(x)": function(wide[0]).astype(dtype) for name, function in MATHS.items()}
        expected |= {f"{name}(x, y)": function(*wide).astype(dtype) for name, function in MATHS_OF_TWO.items()}
    for text, values in evaluate(list(expected), dtype, x, y, grid=5).items():
        assert_allclose(values, expected[text], tolerance, np.finfo(dtype).tiny, err_msg=text)


def test_fast_maths_and_forms_that_round_once():
    x, y = np.random.default_rng(0).uniform(0.1, 3, (2, 64)).astype(np.float32)
    near = {"__expf(x)": np.exp(x), "__logf(x)": np.log(x), "__powf(x, y)": x**y, "__sinf(x)": np.sin(x)}
    near |= {
        "__cosf(x)": np.cos(x),
        "({ float s, c; __sincosf(x, &s, &c); s - 2 * c; })": np.sin(x) - 2 * np.cos(x),
        "__exp10f(x)": 10**x,
        "__log10f(x)": np.log10(x),
        "__fdividef(x, y)": x / y,
    }
    exact = {"__fadd_rn(__fmul_rn(x, y), x)": x * y + x, "__saturatef(x - 1)": np.clip(x - 1, 0, 1)}
    for text, values in evaluate([*near, *exact], np.float32, x, y).items():
        assert_allclose(values, (near | exact)[text], *[2e-6 * (text in near)] * 2, err_msg=text)


@pytest.mark.parametrize("version", [22, 23])
@pytest.mark.parametrize(("dtype", "word"), [(np.float16, "half"), (ml_dtypes.bfloat16, "bfloat16")])
def test_16_bit_floats(dtype, word, version):
    x, y = np.random.default_rng(0).uniform(-9, 9, (2, 64)).astype(dtype)
    wide_x, wide_y = x.astype(np.float64), y.astype(np.float64)
    pair = f"make_{word}2(x, y)"
    expected = {
        "x + y": x + y,
        "__hmul(x, -y)": x * -y,
        "x / y": x / y,
        "x * 2.5f": wide_x * 2.5,
        "__hfma(x, y, x)": wide_x * wide_y + wide_x,
        "x < y ? __habs(x) : __hmin(x, y)": np.where(x < y, abs(x), y),
        "hsqrt(__habs(x))": np.sqrt(abs(wide_x)),
        "__shfl_xor(x, 1)": x[THREADS ^ 1],
        f"__float2{word}(i / 7.f)": THREADS / 7,
        f"__ushort_as_{word}(__{word}_as_ushort(x) ^ 0x8000)": -x,
        f"__hfma2({pair}, __lowhigh2highlow({pair}), {pair}).y": wide_x * wide_y + wide_y,
        f"(__low2{word}2({pair}) - __high2{word}2({pair})).y": wide_x - wide_y,
        f"(__lows2{word}2({pair}, -{pair}) * __highs2{word}2({pair}, {pair})).y": -wide_x * wide_y,
        f"__low2float({pair} - __float2{word}2_rn(1))": wide_x - 1,
        f"__hgt2({pair}, __{word}2{word}2(y)).x": x > y,
    }
    check(expected, dtype, x, y, version=version)
