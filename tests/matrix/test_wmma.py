import numpy as np
import pytest
from numpy.testing import assert_array_equal

from regress.sim.library import instruction_families
from tests.matrix.snippets import LANES, TYPES, run, span, values_of, width_of, words_of
from tests.sim.harness import LaunchError

LINE, HALF = LANES[:, None] % 16, LANES[:, None] // 16
ROWS = 8 * HALF + np.arange(8)
BF16 = "v_wmma_f32_16x16x32_bf16 v[0:7], v[16:23], v[32:39], "
BF16_FORMS = {"f32": BF16, "bf16": "v_wmma_bf16f32_16x16x32_bf16 v[0:3], v[16:23], v[32:39], "}
SCALED = "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:47], 0, "


def operand(matrix, name):
    """The registers for A, or for B transposed."""
    run_length = {32: 2, 16: 8, 8: 16, 6: 32, 4: 32}[width_of(name)]
    element = np.arange(matrix.shape[1] // 2)
    k = 2 * run_length * (element // run_length) + run_length * HALF + element % run_length
    return words_of(matrix[LINE, k], name)


def multiply(lines, a, b, c, names=("bf16", "bf16", "f32", "f32"), more=None, **settings):
    """A is in v16, B in v32, C in v8 and D in v0."""
    registers = {16: operand(a, names[0]), 32: operand(b, names[1]), 8: words_of(c[ROWS, LINE], names[2])}
    after, _ = run(lines, registers | (more or {}), **settings)
    d = np.empty((16, 16))
    d[ROWS, LINE] = values_of(after, 8, names[3])
    return d


def matrices(depth):
    """Values that every format holds, and whose sums are exact in f32."""
    rng = np.random.default_rng(depth)
    a, b = rng.choice([-6, -3, -1.5, -0.5, 0, 0.5, 1, 2, 4], (2, 16, depth))
    return a, b, rng.integers(-99, 99, (16, 16)) / 2


WMMAS = [name for family in instruction_families().values() for name in family if "wmma" in name and "_16x16x" in name]


@pytest.mark.parametrize("opcode", [name for name in WMMAS if not name.endswith(("f8f6f4", "iu8"))])
def test_each_form_with_fixed_formats_multiplies(opcode):
    _, _, kinds, shape, *factors = opcode.split("_")
    d_type, c_type = ("bf16", "f32") if kinds == "bf16f32" else (kinds, kinds)
    a_type, b_type, depth = factors[0], factors[-1], int(shape.split("x")[2])
    a, b, c = matrices(depth)
    operands = (
        span(0, 8, d_type),
        span(16, depth // 2, a_type),
        span(32, depth // 2, b_type),
        span(8, 8, c_type),
    )
    d = multiply(f"{opcode} {', '.join(operands)}", a, b, c, (a_type, b_type, c_type, d_type))
    assert_array_equal(d, (a @ b.T + c).astype(TYPES[d_type]).astype(float))


@pytest.mark.parametrize("block", [None, 32, 16])
@pytest.mark.parametrize("types", [("fp8", "fp4"), ("fp6", "bf8"), ("bf6", "fp6")])
def test_mixed_formats_with_and_without_scales(types, block):
    a, b, c = matrices(128)
    opcode, scales = {None: ("", ""), 32: ("_scale", ", v48, v50"), 16: ("_scale16", ", v[48:49], v[50:51]")}[block]
    line = (
        f"v_wmma{opcode}_f32_16x16x128_f8f6f4 v[0:7], {span(16, 64, types[0])}, {span(32, 64, types[1])}, "
        f"v[8:15]{scales} matrix_a_fmt:MATRIX_FMT_{types[0].upper()} "
        f"matrix_b_fmt:MATRIX_FMT_{types[1].upper()}"
        f"{' matrix_b_scale:MATRIX_SCALE_ROW1' if block else ''}"
    )
    codes = np.random.default_rng(0).integers(125, 130, (32, 16), np.uint8)
    d = multiply(line, a, b, c, (*types, "f32", "f32"), {48: codes.view(np.uint32)})
    if block:
        factors, blocks = 2.0 ** (codes - 127.0), np.arange(128) // block
        a, b = a * factors[:16, blocks], b * factors[16:, 8 + blocks]
    assert_array_equal(d, a @ b.T + c)


@pytest.mark.parametrize("block", [None, 32, 16])
def test_the_form_with_32_rows_is_two_halves_that_share_b(block):
    rng = np.random.default_rng(0)
    a, b = (rng.choice([-6, -3, -1.5, -0.5, 0, 0.5, 1, 2, 4], (lines, 128)) for lines in (32, 16))
    c, codes = rng.integers(-99, 99, (32, 16)) / 2, rng.integers(125, 130, (32, 16), np.uint8)
    opcode, scales = {None: ("", ""), 32: ("_scale", ", v48, v50"), 16: ("_scale16", ", v[48:49], v[50:51]")}[block]
    registers = {16: operand(a[:16], "fp4"), 24: operand(a[16:], "fp4"), 32: operand(b, "fp4")}
    registers |= {0: words_of(np.hstack([c[ROWS, LINE], c[16 + ROWS, LINE]]), "f32"), 48: codes.view(np.uint32)}
    after, _ = run(f"v_wmma{opcode}_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], v[0:15]{scales}", registers)
    if block:
        factors, blocks = 2.0 ** (codes - 127.0), np.arange(128) // block
        a, b = a * factors[:, blocks], b * factors[:16, 8 + blocks]
    d = a @ b.T + c
    assert_array_equal(values_of(after, 16, "f32"), np.hstack([d[ROWS, LINE], d[16 + ROWS, LINE]]))


def test_an_inline_scale_of_zero_means_no_scale():
    a, b, c = matrices(128)
    d = multiply(f"{SCALED} 0, v48", a, b, c, ("fp8", "fp8", "f32", "f32"), {48: 0x80808080})
    assert_array_equal(d, 2 * a @ b.T)


def test_a_scaled_product_is_rounded_before_it_is_added():
    """Each product is half the smallest subnormal, and rounds to 0. A fused sum would end on an even number."""
    a, c = np.zeros((16, 128)), np.full((16, 16), 2.0**-149)
    a[:, 0] = 1
    lines, scales = SCALED.replace(" 0,", " v[8:15],") + "v48, v48", {48: 0x01010101 * (127 - 75)}
    assert_array_equal(multiply(lines, a, a, c, ("fp8", "fp8", "f32", "f32"), scales, accumulate="one-by-one"), c)


@pytest.mark.parametrize(("name", "code", "value"), [("E4M3", 0x44, 3), ("E5M3", 0x84, 3), ("E8", 255, np.nan)])
def test_scale_formats(name, code, value):
    a, b, c = matrices(128)
    line = (
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:47], 0, v48, v49 "
        f"matrix_a_fmt:MATRIX_FMT_FP4 matrix_a_scale_fmt:MATRIX_SCALE_FMT_{name}"
    )
    d = multiply(line, a, b, c, ("fp4", "fp8", "f32", "f32"), {48: code * 0x01010101, 49: 0x7F7F7F7F})
    assert_array_equal(d, value * (a @ b.T))


def test_a_scalar_scale_with_equal_bytes_and_scales_at_the_ends_of_the_range():
    a, b, c = matrices(128)
    d = multiply(f"s_mov_b32 s8, 0xfefefefe\n{SCALED} s8, v48", a, b, c, ("fp8", "fp8", "f32", "f32"), {48: 0})
    assert_array_equal(d, a @ b.T)


@pytest.mark.parametrize(
    ("addend", "expected"),
    [
        ("v[8:15] neg_lo:[0,0,1]", lambda c: -c),
        ("v[8:15] neg_hi:[0,0,1]", abs),
        ("v[8:15] neg_lo:[0,0,1] neg_hi:[0,0,1]", lambda c: -abs(c)),
        ("v[8:15] matrix_a_reuse matrix_b_reuse", lambda c: c),
        ("0", lambda c: 0),
        ("-4.0", lambda c: -4),
        ("0.5 neg_lo:[0,0,1]", lambda c: -0.5),
    ],
)
@pytest.mark.parametrize("result", BF16_FORMS)
def test_modifiers_and_constants_of_c(result, addend, expected):
    a, b, c = matrices(32)
    d = multiply(BF16_FORMS[result] + addend, a, b, c, ("bf16", "bf16", "f32", result))
    assert_array_equal(d, (a @ b.T + expected(c)).astype(TYPES[result]).astype(float))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_a_constant_has_the_type_of_a_16_bit_c(name):
    a, b, c = matrices(32)
    d = multiply(f"v_wmma_{name}_16x16x32_{name} v[0:3], v[16:23], v[32:39], 4.0", a, b, c, (name,) * 4)
    assert_array_equal(d, (a @ b.T + 4).astype(TYPES[name]).astype(float))


@pytest.mark.parametrize("first", [8, 12, 16, 32])
def test_the_result_may_overlap_any_source(first):
    a, b, c = matrices(32)
    copies = "".join(f"\nv_mov_b32 v{n}, v{first + n}" for n in range(8))
    line = f"v_wmma_f32_16x16x32_bf16 v[{first}:{first + 7}], v[16:23], v[32:39], v[8:15]"
    assert_array_equal(multiply(line + copies, a, b, c), a @ b.T + c)


def test_each_operand_has_its_own_bank_of_registers_and_the_scales_have_none():
    a, b, c = matrices(128)

    def moved(banks, first, count, clear=False):
        moves = "".join(f"v_mov_b32 v{n}, v{n}\n" for n in range(first, first + count))
        zeros = "".join(f"v_mov_b32 v{n}, 0\n" for n in range(first, first + count))
        return f"s_set_vgpr_msb {banks}\n{moves}s_set_vgpr_msb 0\n{zeros * clear}"

    lines = moved(1 << 6, 16, 16, True) + moved(2 << 6, 32, 16, True) + moved(3 << 6, 8, 8, True)
    lines += "s_set_vgpr_msb 0x79\n" + SCALED.replace(" 0,", " v[8:15],") + "v48, v48\n" + moved(1, 0, 8)
    assert_array_equal(multiply(lines, a, b, c, ("fp8", "fp8", "f32", "f32"), {48: 0x7F7F7F7F}), a @ b.T + c)


@pytest.mark.parametrize("result", BF16_FORMS)
@pytest.mark.parametrize(
    ("products", "addend", "products_first", "one_by_one"),
    [
        ({0: 2.0**24, 1: -(2.0**24)}, 1, 1, 0),
        ({0: 2.0**127, 31: 2.0**127}, -(2.0**127), np.inf, 2.0**127),
        # K rises under both: the 1 at K = 8 is lost, and the 2 at K = 24 is kept.
        ({0: 2.0**30, 8: 1, 16: -(2.0**30), 24: 2}, 0, 2, 2),
    ],
)
def test_the_order_of_accumulation_is_a_setting(result, products, addend, products_first, one_by_one):
    a, c = np.zeros((16, 32)), np.full((16, 16), addend)
    a[:, list(products)] = list(products.values())

    def under(**settings):
        names = "bf16", "bf16", "f32", result
        return np.unique(multiply(BF16_FORMS[result] + "v[8:15]", a, np.ones((16, 32)), c, names, **settings))

    assert [*under(), *under(accumulate="one-by-one")] == [products_first, one_by_one]


@pytest.mark.parametrize(
    ("modifiers", "product"), [("", 255 * 254), ("neg_lo:[1,0,0]", -254), ("neg_lo:[1,1,0] clamp", 2)]
)
def test_integer_bytes_are_signed_on_request_and_their_sums_wrap_or_saturate(modifiers, product):
    largest = 2**31 - 1
    registers = {
        16: np.full((32, 8), 0xFFFFFFFF),
        32: np.full((32, 8), 0xFEFEFEFE),
        8: np.full((32, 8), largest),
    }
    after, _ = run(f"v_wmma_i32_16x16x64_iu8 v[0:7], v[16:23], v[32:39], v[8:15] {modifiers}", registers)
    assert (after[:, :8] == (largest if "clamp" in modifiers else largest + 64 * product)).all()


def test_with_no_active_lane_nothing_is_written():
    assert not multiply(f"s_mov_b32 exec_lo, 0\n{BF16} 1.0", *matrices(32)).any()


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        (f"s_mov_b32 exec_lo, 0xffff\n{BF16} 0", "a partial EXEC mask of v_wmma_f32_16x16x32_bf16"),
        (f"{BF16} 0 neg_lo:[1,0,0] neg_hi:[1,0,0]", "a negation of A or B"),
        (f"s_mov_b32 s8, 0\n{SCALED} s8, v48", "a scale outside VGPRs"),
        (f"s_mov_b32 s8, 0x7f7f7f80\n{SCALED} v48, s8", "a scale outside VGPRs"),
        (f"{SCALED} v48, v48 matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3", "combination of value and scale"),
    ],
)
def test_what_is_not_established_is_refused_by_name(lines, named):
    with pytest.raises(LaunchError, match=f"does not model .*{named}"):
        run(lines)
