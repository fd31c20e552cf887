"""A Gluon kernel that sums tiles through a ring of buffers in LDS, with its wait right and one too loose.

regress repeat --simulate -- pytest examples/test_ring.py
"""

import pytest
import torch
import triton.experimental.gluon.language as gl
from triton.experimental import gluon
from triton.experimental.gluon.language.amd.cdna5 import tdm

TILES, SIDE = 8, 32


@gluon.jit
def sum_tiles(tiles, out, count, SIDE: gl.constexpr, BUFFERS: gl.constexpr, IN_FLIGHT: gl.constexpr):
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    blocked: gl.constexpr = gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1])
    source = tdm.make_tensor_descriptor(tiles, (count * SIDE, SIDE), (SIDE, 1), (SIDE, SIDE), shared)
    ring = gl.allocate_shared_memory(gl.float32, [BUFFERS, SIDE, SIDE], shared)
    total = gl.zeros((SIDE, SIDE), gl.float32, blocked)
    for ahead in gl.static_range(BUFFERS - 1):
        tdm.async_load(source, [ahead * SIDE, 0], ring.index(ahead))
    for tile in range(count):
        newest = tile + BUFFERS - 1
        tdm.async_load(source, [newest * SIDE, 0], ring.index(newest % BUFFERS))
        tdm.async_wait(IN_FLIGHT)
        total += ring.index(tile % BUFFERS).load(blocked)
    tdm.async_wait(0)
    rows = gl.arange(0, SIDE, gl.SliceLayout(1, blocked))
    columns = gl.arange(0, SIDE, gl.SliceLayout(0, blocked))
    gl.store(out + rows[:, None] * SIDE + columns[None, :], total)


@pytest.mark.parametrize("in_flight", [2, 3], ids=["right", "loose"])
def test_sum(in_flight):
    tiles = torch.randn(TILES, SIDE, SIDE, device="cuda")
    out = torch.empty(SIDE, SIDE, device="cuda")
    sum_tiles[(1,)](tiles, out, TILES, SIDE=SIDE, BUFFERS=3, IN_FLIGHT=in_flight)
    torch.testing.assert_close(out, tiles.sum(0))
