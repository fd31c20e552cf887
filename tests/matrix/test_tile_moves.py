import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regress.sim.library import Status
from tests.matrix.snippets import LANES, LDS_BYTES, run, values_of, words_of
from tests.sim.harness import LaunchError

# v0 to v15 of all lanes fill LDS, and v16 to v31 get it back.
TO_LDS = "v_lshlrev_b32 v66, 6, v65\n" + "".join(
    f"ds_store_b128 v66, v[{n}:{n + 3}] offset:{4 * n}\n" for n in range(0, 16, 4)
)
FROM_LDS = "".join(f"ds_load_b128 v[{16 + n}:{19 + n}], v66 offset:{4 * n}\n" for n in range(0, 16, 4))
DRAIN = "s_wait_dscnt 0\ns_wait_loadcnt 0\n"
LDS = np.random.default_rng(0).integers(0, 256, LDS_BYTES, np.uint8)
MEMORY = np.random.default_rng(1).integers(0, 256, 4096, np.uint8)


@pytest.mark.parametrize(
    ("instruction", "name", "count", "blocks"),
    [
        ("ds_load_tr16_b128 v[32:35], v40 offset:16", "f16", 8, LANES),
        ("global_load_tr16_b128 v[32:35], v40, s[6:7] offset:16", "f16", 8, LANES),
        ("global_load_tr8_b64 v[32:33], v40, s[6:7] offset:16", "fp8", 8, LANES),
        ("ds_load_tr8_b64 v[32:33], v40 offset:16", "fp8", 8, LANES.reshape(2, 2, 2, 4).swapaxes(1, 2)),
        ("ds_load_tr4_b64 v[32:33], v40 offset:16", "fp4", 16, LANES.reshape(2, 2, 8).swapaxes(0, 1)),
    ],
)
def test_a_transposing_load_transposes_square_blocks_of_lanes(instruction, name, count, blocks):
    """`blocks` lists the lanes whose fetches are the rows of one square after another."""
    fetched = np.random.default_rng(2).choice([-4, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 6], (32, count))
    data = np.zeros((32, 16), np.uint32)
    words = words_of(fetched, name)
    data[::-1, 4 : 4 + words.shape[1]] = words
    after, _ = run(TO_LDS + f"{instruction}\n" + DRAIN, {0: data, 40: 64 * LANES[::-1]}, data)
    squares = fetched[blocks.reshape(-1, count)]
    assert_array_equal(values_of(after[:, 32:], count, name), squares.swapaxes(1, 2).reshape(32, count))


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("s_mov_b32 exec_lo, 1\nds_load_tr16_b128 v[0:3], v4", "a partial EXEC mask"),
        ("ds_load_tr6_b96 v[0:2], v4", "ds_load_tr6_b96"),
    ],
)
def test_transposes_that_are_not_established_are_refused(lines, named):
    with pytest.raises(LaunchError, match=f"does not model .*{named}"):
        run(lines)


def descriptor(tile, extents, strides, size, lds_address=0, flags=0, count=1):
    """Its 20 words in one run, with the global address left out. Sizes are listed fastest first."""
    fields = {0: count, 32: lds_address, 126: 2, 128: flags | size.bit_length() - 1 << 16}
    fields |= dict(zip((240, 256, 272, 496, 592), tile, strict=False))
    fields |= dict(zip((176, 208, 384, 416, 560), extents, strict=False))
    fields |= dict(zip((288, 336, 448, 512), strides, strict=False))
    return np.frombuffer(sum(value << bit for bit, value in fields.items()).to_bytes(80, "little"), np.uint32)


def move(opcode, words, groups=4, wait="s_wait_tensorcnt 0", seed=0):
    """The bytes of LDS and of memory afterwards. EXEC is 0, which must not matter."""
    setup = "".join(f"v_readfirstlane_b32 s{8 + n}, v{40 + n}\n" for n in range(20))
    operands = ", ".join(["s[8:11]", "s[12:19]", "s[20:23]", "s[24:27]"][:groups])
    lines = f"""{TO_LDS}{DRAIN}{setup}s_or_b64 s[10:11], s[10:11], s[6:7]
    s_mov_b32 exec_lo, 0
    {opcode} {operands}
    s_mov_b32 exec_lo, -1
    {wait}
    {FROM_LDS}{DRAIN}"""
    registers = {0: LDS.view(np.uint32).reshape(32, 16), 40: np.tile(words, (32, 1))}
    after, memory = run(lines, registers, MEMORY, seed)
    return after[:, 16:32].copy().view(np.uint8).ravel(), memory


def tensor_in(memory, shape, strides, size):
    in_bytes = [size * stride for stride in (1, *strides)]
    return np.ndarray(shape[::-1], f"u{size}", memory, strides=in_bytes[::-1])


SHAPES = [
    ((24,), (20,), (), 1),
    ((8, 4), (6, 3), (10,), 4),
    ((5, 4), (9, 9), (12,), 8),
    ((4, 3, 2), (4, 0, 2), (8, 40), 2),
    ((3, 2, 2, 3, 2), (3, 3, 2, 2, 2), (4, 12, 30, 100), 2),
]


@pytest.mark.parametrize(("tile", "extents", "strides", "size"), SHAPES)
def test_a_tensor_load_fills_its_tile_with_zeros_beyond_the_tensor(tile, extents, strides, size):
    words = descriptor(tile, extents, strides, size, lds_address=64)
    lds, _ = move("tensor_load_to_lds", words, groups=2 if len(tile) < 3 else 4)
    inside = tensor_in(MEMORY, np.minimum(tile, extents), strides, size)
    padded = np.pad(inside, [(0, whole - part) for whole, part in zip(tile[::-1], inside.shape, strict=True)])
    assert lds.tobytes() == LDS[:64].tobytes() + padded.tobytes() + LDS[64 + padded.nbytes :].tobytes()


@pytest.mark.parametrize(("tile", "extents", "strides", "size"), SHAPES)
def test_a_tensor_store_drops_what_lies_beyond_the_tensor(tile, extents, strides, size):
    _, memory = move("tensor_store_from_lds", descriptor(tile, extents, strides, size, lds_address=64))
    expected = MEMORY.copy()
    inside = tensor_in(expected, np.minimum(tile, extents), strides, size)
    inside[...] = np.ndarray(tile[::-1], f"u{size}", LDS, 64)[tuple(map(slice, inside.shape))]
    assert_array_equal(memory, expected)


def test_padding_skips_bytes_of_lds_in_loads_only():
    every_16_bytes_skip_8 = 1 << 20 | 1 << 22 | 1 << 25
    words = descriptor((8, 2), (8, 2), (8,), 4, flags=every_16_bytes_skip_8)
    expected = LDS.copy()
    expected[:96].reshape(4, 24)[:, :16] = MEMORY[:64].reshape(4, 16)
    assert_array_equal(move("tensor_load_to_lds", words)[0], expected)
    assert_array_equal(move("tensor_store_from_lds", words)[1][:64], LDS[:64])


def test_a_descriptor_that_is_not_valid_moves_nothing():
    assert_array_equal(move("tensor_load_to_lds", descriptor((8,), (8,), (), 4, count=0))[0], LDS)


def test_a_descriptor_whose_type_is_cleared_moves_nothing():
    words = descriptor((8, 2), (8, 2), (9999,), 4).copy()
    words[3] = 0
    assert_array_equal(move("tensor_load_to_lds", words)[0], LDS)


def test_a_tile_is_sure_to_have_arrived_only_after_its_wait():
    def arrivals(wait):
        words = descriptor((64,), (64,), (), 1)
        tiles = (move("tensor_load_to_lds", words, wait=wait, seed=seed)[0][:64] for seed in range(20))
        return {(tile == MEMORY[:64]).all() for tile in tiles}

    assert arrivals("s_wait_tensorcnt 0") == {True}
    assert arrivals("s_wait_asynccnt 0") == {True, False}


@pytest.mark.parametrize(
    ("opcode", "words", "fault", "named"),
    [
        ("tensor_load_to_lds", descriptor((8,), (8,), (), 4, flags=3), Status.BAD_REQUEST, "multicasts"),
        ("tensor_store_from_lds", descriptor((8,), (8,), (), 4, flags=1 << 19), Status.NOT_MODELLED, "iterate"),
        ("tensor_load_to_lds", descriptor((65535,) * 5, (), (), 8), Status.CRASH, "larger than the workgroup's LDS"),
        (
            "tensor_load_to_lds",
            descriptor((8,), (8,), (), 4, LDS_BYTES - 4),
            Status.CRASH,
            "outside the workgroup's LDS",
        ),
        ("tensor_load_to_lds", descriptor((8, 2), (8, 2), (9999,), 4), Status.CRASH, "outside every buffer"),
    ],
)
def test_descriptors_that_cannot_be_followed(opcode, words, fault, named):
    with pytest.raises(LaunchError, match=named) as raised:
        move(opcode, words)
    assert raised.value.status is fault
