"""Compile Triton's everyday kernels for gfx1250, with no GPU and no PyTorch.

    python -m venv triton-venv && triton-venv/bin/pip install triton==3.9.0
    triton-venv/bin/python benchmarks/triton_kernels.py FOLDER

FOLDER gets NAME.hsaco for each kernel, and launches.json with each one's block size and dynamic
LDS. This file imports nothing of regress, so it runs in an environment that has only Triton.
"""

import argparse
import json
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

WAVE_SIZE = 32
TARGET = GPUTarget("hip", "gfx1250", WAVE_SIZE)


@triton.jit
def vector_add(x, y, sums, count, tile: tl.constexpr):
    index = tl.program_id(0) * tile + tl.arange(0, tile)
    inside = index < count
    tl.store(sums + index, tl.load(x + index, inside) + tl.load(y + index, inside), inside)


@triton.jit
def softmax(x, result, columns, tile: tl.constexpr):
    column = tl.arange(0, tile)
    index = tl.program_id(0) * columns + column
    row = tl.load(x + index, column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(result + index, powers / tl.sum(powers, axis=0), column < columns)


@triton.jit
def layer_norm(x, weight, bias, result, columns, epsilon, tile: tl.constexpr):
    column = tl.arange(0, tile)
    inside = column < columns
    index = tl.program_id(0) * columns + column
    row = tl.load(x + index, inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / columns, 0.0)
    deviation = tl.sqrt(tl.sum(centred * centred, axis=0) / columns + epsilon)
    scaled = centred / deviation * tl.load(weight + column, inside)
    tl.store(result + index, scaled + tl.load(bias + column, inside), inside)


@triton.jit
def matmul(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    sums = tl.zeros((tile, tile), tl.float32)
    for step in range(tl.cdiv(k, depth)):
        inner = step * depth + tl.arange(0, depth)
        across, down = inner[None, :], inner[:, None]
        a_tile = tl.load(a + rows * k + across, (rows < m) & (across < k), other=0.0)
        b_tile = tl.load(b + down * n + columns, (down < k) & (columns < n), other=0.0)
        sums = tl.dot(a_tile, b_tile, sums)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def tensor_matmul(a, b, c, m, n, k, tile: tl.constexpr, depth: tl.constexpr):
    a_tiles = tl.make_tensor_descriptor(a, [m, k], [k, 1], [tile, depth])
    b_tiles = tl.make_tensor_descriptor(b, [k, n], [n, 1], [depth, tile])
    c_tiles = tl.make_tensor_descriptor(c, [m, n], [n, 1], [tile, tile])
    top, left = tl.program_id(0) * tile, tl.program_id(1) * tile
    sums = tl.zeros((tile, tile), tl.float32)
    for start in range(0, k, depth):
        sums = tl.dot(a_tiles.load([top, start]), b_tiles.load([start, left]), sums)
    c_tiles.store([top, left], sums)


@triton.jit
def whole(rows: tl.constexpr, columns: tl.constexpr):
    return tl.arange(0, rows)[:, None] * columns + tl.arange(0, columns)[None, :]


@triton.jit
def dot(a, b, c):
    tl.store(c + whole(32, 32), tl.dot(tl.load(a + whole(32, 128)), tl.load(b + whole(128, 32))))


@triton.jit
def scaled_dot(a, b, a_scales, b_scales, c):
    """fp8 times fp4: with unequal widths and with scales, a wrong order of K shows."""
    a_tile, b_tile = tl.load(a + whole(32, 256)), tl.load(b + whole(128, 32))
    a_scale, b_scale = tl.load(a_scales + whole(32, 8)), tl.load(b_scales + whole(32, 8))
    tl.store(c + whole(32, 32), tl.dot_scaled(a_tile, a_scale, "e4m3", b_tile, b_scale, "e2m1"))


MATMUL = "*fp16:16 *fp16:16 *fp32:16 i32:16 i32:16 i32:16", {"tile": 64, "depth": 32}

# Name: kernel, argument types, constants, stages. ":16" promises a multiple of 16, as Triton's own
# launcher would on seeing one; matmul gets its async copies only with that promise.
KERNELS = {
    "vector_add": (vector_add, "*fp32:16 *fp32:16 *fp32:16 i32", {"tile": 1024}, 1),
    "softmax": (softmax, "*fp32:16 *fp32:16 i32", {"tile": 512}, 1),
    "layer_norm": (layer_norm, "*fp16:16 *fp16:16 *fp16:16 *fp16:16 i32 fp32", {"tile": 512}, 1),
    **{f"matmul_{stages}": (matmul, *MATMUL, stages) for stages in (1, 2, 3)},
    "tensor_matmul": (tensor_matmul, *MATMUL, 2),
    "dot_fp8": (dot, "*fp8e4nv:16 *fp8e5:16 *fp32:16", {}, 1),
    "dot_int8": (dot, "*i8:16 *i8:16 *i32:16", {}, 1),
    "dot_f32": (dot, "*fp32:16 *fp32:16 *fp32:16", {}, 1),
    "scaled_dot": (scaled_dot, "*u8:16 *u8:16 *u8:16 *u8:16 *fp32:16", {}, 1),
}


def compile_kernel(kernel, types, constants, stages):
    signature, attributes = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for position, spelling in enumerate(types.split()):
        signature[kernel.arg_names[position]], _, multiple = spelling.partition(":")
        promises = [["tt.divisibility", int(multiple)]] if multiple else []
        if spelling.startswith("*"):
            promises.append(["tt.pointer_range", 32])  # Under 2 GiB, which allows buffer loads.
        attributes[position,] = promises
    source = ASTSource(kernel, signature, constants, attributes)
    options = {"num_stages": stages, "num_warps": 4, "enable_fp_fusion": True}
    return triton.compile(source, target=TARGET, options=options)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    launches = {}
    for name, recipe in KERNELS.items():
        compiled = compile_kernel(*recipe)
        (folder / f"{name}.hsaco").write_bytes(compiled.asm["hsaco"])
        launches[name] = {
            "block": compiled.metadata.num_warps * WAVE_SIZE,
            "shared_bytes": compiled.metadata.shared,
        }
        print(folder / f"{name}.hsaco")
    (folder / "launches.json").write_text(json.dumps(launches, indent=2), encoding="utf-8")


if __name__ == "__main__":
    main()
