"""Do Triton's own code objects agree with NumPy in the simulator, under every seed?

    python benchmarks/triton_agreement.py --python triton-venv/bin/python

It compiles the kernels of triton_kernels.py with that interpreter, writes an ordinary suite for
them, and runs it. Triton chooses its own lane layouts, so this checks the simulator's independently.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

# Each launch below is its grid, its arguments in order, and the tolerance. Sizes are no multiple
# of the tile, so that the masks matter.


class Expected:
    def __init__(self, values, dtype):
        self.values = values.astype(dtype)


def vector_add(rng):
    x, y = rng.normal(size=(2, 2500)).astype(np.float32)
    return [3], [x, y, Expected(x + y, np.float32), np.int32(x.size)], 0


def softmax(rng):
    x = rng.normal(0, 3, (3, 391)).astype(np.float32)
    powers = np.exp(x.astype(np.float64))
    return [3], [x, Expected(powers / powers.sum(axis=1, keepdims=True), np.float32), np.int32(391)], 1e-5


def layer_norm(rng):
    x = rng.normal(1, 2, (3, 391)).astype(np.float16)
    weight, bias = rng.normal(size=(2, 391)).astype(np.float16)
    wide = x.astype(np.float64)
    normal = (wide - wide.mean(axis=1, keepdims=True)) / np.sqrt(wide.var(axis=1, keepdims=True) + 0.01)
    result = Expected(normal * weight + bias, np.float16)
    return [3], [x, weight, bias, result, np.int32(391), np.float32(0.01)], 2e-3


def quarters(rng, shape, dtype):
    """Coarse enough that every sum of products is exact in f32, in any order."""
    return (rng.integers(-16, 17, shape) / 4).astype(dtype)


def product(a, b, dtype=np.float32):
    return Expected(a.astype(np.float64) @ b.astype(np.float64), dtype)


def matmul(rng):
    m, n, k = np.int32([80, 112, 176])
    a, b = quarters(rng, (m, k), np.float16), quarters(rng, (k, n), np.float16)
    return [2, 2], [a, b, product(a, b), m, n, k], 0


def dot_fp8(rng):
    a, b = quarters(rng, (32, 128), ml_dtypes.float8_e4m3fn), quarters(rng, (128, 32), ml_dtypes.float8_e5m2)
    return [1], [a.view(np.uint8), b.view(np.uint8), product(a, b)], 0


def dot_int8(rng):
    a, b = rng.integers(-128, 128, (32, 128), np.int8), rng.integers(-128, 128, (128, 32), np.int8)
    return [1], [a, b, product(a, b, np.int32)], 0


def dot_f32(rng):
    a, b = quarters(rng, (32, 128), np.float32), quarters(rng, (128, 32), np.float32)
    return [1], [a, b, product(a, b)], 0


def scaled_dot(rng):
    a, b = (
        quarters(rng, (32, 256), ml_dtypes.float8_e4m3fn),
        quarters(rng, (256, 32), ml_dtypes.float4_e2m1fn),
    )
    scales = rng.integers(126, 129, (2, 32, 8), np.uint8)
    a_factors, b_factors = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64).repeat(32, axis=2)
    b_pairs = b[::2].view(np.uint8) | b[1::2].view(np.uint8) << 4
    c = product(a.astype(np.float64) * a_factors, b.astype(np.float64) * b_factors.T)
    return [1], [a.view(np.uint8), b_pairs, *scales, c], 0


LAUNCHES = {
    **{make.__name__: make for make in (vector_add, softmax, layer_norm)},
    **dict.fromkeys(("matmul_1", "matmul_2", "matmul_3", "tensor_matmul"), matmul),
    **{make.__name__: make for make in (dot_fp8, dot_int8, dot_f32, scaled_dot)},
}
UNUSED_SCRATCH = [np.zeros(1, np.uint8)] * 2  # Triton adds these two pointers to every kernel.


def argument(value, file, tolerance):
    if isinstance(value, np.generic):
        return {"dtype": value.dtype.name, "value": value.item()}
    if not isinstance(value, Expected):
        np.save(file, value)
        return {"file": file.name}
    np.save(file, value.values)
    keys = {
        "dtype": value.values.dtype.name,
        "shape": value.values.shape,
        "output": True,
        "expect": file.name,
    }
    return keys | ({"rtol": tolerance, "atol": tolerance / 100} if tolerance else {})


def toml_pairs(table):
    return [f"{key} = {json.dumps(value)}" for key, value in table.items()]


def write_suite(python, folder):
    """Compiles the kernels into `folder`, and returns the suite that it writes there."""
    compiler = Path(__file__).with_name("triton_kernels.py")
    subprocess.run([python, compiler, folder], check=True, stdout=subprocess.DEVNULL)
    lines = []
    for name, compiled in json.loads((folder / "launches.json").read_bytes()).items():
        grid, values, tolerance = LAUNCHES[name](np.random.default_rng(0))
        lines += [f"[kernels.{name}]", f'code_object = "{name}.hsaco"', "[[cases]]"]
        lines += toml_pairs({"name": name, "kernel": name, "grid": grid, **compiled})
        for position, value in enumerate([*values, *UNUSED_SCRATCH]):
            keys = argument(value, folder / f"{name}_{position}.npy", tolerance)
            lines += ["[[cases.args]]", *toml_pairs({"name": f"argument_{position}", **keys})]
    suite = folder / "triton.toml"
    suite.write_text("\n".join(lines), encoding="utf-8")
    return suite


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has Triton 3.9")
    parser.add_argument("--seeds", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        suite = write_suite(options.python, Path(scratch))
        command = ["run", suite, "--runner", "sim", "--repeat", str(options.seeds), "--seed", "0", "--json"]
        done = subprocess.run([sys.executable, "-m", "regress", *command], cwd=scratch, stdout=subprocess.PIPE)
    for row in json.loads(done.stdout)["results"]:
        agreeing = row["runs"] - row["hits"]
        print(f"{row['case']:<24} agrees with NumPy in {agreeing} of {options.seeds} seeds (target: all)")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
