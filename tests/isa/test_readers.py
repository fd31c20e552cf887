"""Code objects, containers and listings, whole and damaged."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regress.errors import InputError
from regress.isa.code_object import plain_name, read_code_object
from regress.isa.containers import code_object_with, code_objects_in
from regress.isa.counters import Counter, waits_of
from regress.isa.disassembly import disassemble, parse_listing
from regress.resources import shipped
from tests.isa.assembly import kernel_source, reports_of

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=120)
KERNELS = """
namespace ck { template <int N> __global__ void fill(int* out, char tag) { out[threadIdx.x] = N + tag; } }
template __global__ void ck::fill<1>(int*, char);
template __global__ void ck::fill<2>(int*, char);
__global__ __launch_bounds__(64) void copy(float* out) {
  __shared__ float staged[100];
  staged[threadIdx.x] = out[0];
  __syncthreads();
  out[1] = staged[7];
}
"""


@pytest.fixture(scope="module")
def data(compile_kernel):
    return compile_kernel(KERNELS)


@pytest.fixture(scope="module")
def containers():
    return {path.name: path.read_bytes() for path in Path(__file__).with_name("containers").iterdir()}


def test_a_kernel_has_its_arguments_and_resources(data):
    code = read_code_object(data, "k.hsaco")
    copy, fill = code.kernel("copy"), code.kernel("_ZN2ck4fillILi2EEEvPic")
    assert (code.arch, copy.max_block, copy.lds_bytes, copy.wave_size) == ("gfx1250", 64, 400, 32)
    assert copy.entry == code.symbols[copy.name].address
    assert [(each.offset, each.size, each.value_kind) for each in fill.arguments] == [
        (0, 8, "global_buffer"),
        (8, 1, "by_value"),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (None, "there are 3 kernels"),
        ("fill", "2 kernels are named 'fill'.*ILi1E.*ILi2E"),
        ("cpoy", "no kernel is named"),
    ],
)
def test_an_entry_must_name_one_kernel(data, entry, message):
    with pytest.raises(InputError, match=f"^k.hsaco: {message}"):
        read_code_object(data, "k.hsaco").kernel(entry)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [("_Z4copyPf", "copy"), ("_ZL1k3Foo", "k"), ("_ZN12_GLOBAL__N_12ck1kEv", "ck::k"), ("matmul", "matmul")],
)
def test_plain_names(symbol, name):
    assert plain_name(symbol) == name


def test_the_digest_is_of_the_code_alone(compile_kernel):
    source = "__global__ void {}(int* out) {{ *out = {}; }}"

    def digest(name, value, *flags):
        return read_code_object(compile_kernel(source.format(name, value), *flags), "k").code_digest

    assert digest("k", 1) == digest("k" * 300, 1, "-g") != digest("k", 2)


@pytest.mark.parametrize(
    ("file", "names"),
    [("bundle", ["bundle"]), ("compressed", ["compressed"]), ("first", ["first"]), ("library", ["first", "second"])],
)
def test_every_code_object_in_a_container_is_found(containers, file, names):
    codes = [read_code_object(each, file) for each in code_objects_in(containers[file], file)]
    assert [(code.kernel(None).name, code.arch) for code in codes] == [
        (name, arch) for name in names for arch in ("gfx1250", "gfx950")
    ]


@pytest.mark.parametrize("magic", [b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x7fELF\x02\x01\x01\x40"])
def test_a_damaged_part_of_a_library_is_not_passed_over(containers, magic):
    with pytest.raises(InputError, match="truncated or damaged"):
        code_objects_in(containers["library"].replace(magic, b"?" + magic[1:], 1), "library")


def bundled(*codes):
    """A bundle for each, in the layout of clang's documentation."""
    header = b"__CLANG_OFFLOAD_BUNDLE__"
    return b"".join(header + struct.pack("<4Q", 1, len(header) + 32, len(code), 0) + code for code in codes)


def test_a_case_must_single_out_one_code_object(compile_kernel):
    ints, floats = (compile_kernel(f"namespace n {{ __global__ void k({kind}*) {{}} }}") for kind in ("int", "float"))
    library = bundled(ints, floats)
    with pytest.raises(InputError, match="_ZN1n1kEPf for gfx1250, _ZN1n1kEPi for gfx1250"):
        code_object_with("k", "gfx1250", library, "lib")
    assert code_object_with("_ZN1n1kEPf", "gfx1250", library, "lib") == floats


def test_a_targets_features_choose_among_code_objects(compile_kernel):
    on, off = (compile_kernel("__global__ void k() {}", arch=f"gfx942:xnack{sign}") for sign in "+-")
    assert code_object_with("k", "gfx942:xnack-", bundled(on, off), "lib") == off
    with pytest.raises(InputError, match=r"for gfx942:xnack\+, .* for gfx942:xnack-"):
        code_object_with("k", "gfx942", bundled(on, off), "lib")
    with pytest.raises(InputError, match=r"holds code for gfx942:xnack\+, not gfx942:xnack-"):
        code_object_with("k", "gfx942:xnack-", on, "lib")


def test_bundles_that_would_expand_too_far_are_refused_from_their_headers():
    packed = zlib.compress(b"never expanded")
    bundle = b"CCOB" + struct.pack("<HHQQ8x", 3, 0, 32 + len(packed), 100 << 20) + packed
    with pytest.raises(InputError, match="would expand to 314,572,800 bytes, and the limit"):
        code_objects_in(bundle * 3, "lib")


def test_a_bundle_cannot_list_the_same_bytes_many_times(data):
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 9)
    with pytest.raises(InputError, match="overlap"):
        code_objects_in(header + struct.pack("<3Q", len(header) + 9 * 24, len(data), 0) * 9 + data, "lib")


@pytest.mark.parametrize(
    ("old", "new"), [("wavefront_size: 32", "wavefront_size: 0"), ("size: 128", "size: 2000000000")]
)
def test_impossible_metadata_is_refused(compile_kernel, old, new):
    with pytest.raises(InputError, match="truncated or damaged"):
        read_code_object(compile_kernel(kernel_source("").replace(old, new), suffix=".s"), "k")


@pytest.mark.parametrize(
    ("target", "machine", "suits_gfx1250"), [("gfx1250-strict", 0xEB, False), ("gfx12-5-generic", 0x5B, True)]
)
def test_the_other_targets_of_gfx1250_are_checked_as_it_is(compile_kernel, llvm, target, machine, suits_gfx1250):
    body = "s_set_vgpr_msb 0x40; ds_load_b32 v1, v0; s_setreg_imm32_b32 hwreg(1, 0, 4), 0x4000; v_mov_b32 v2, v1"
    content = bytearray(compile_kernel(kernel_source(body), suffix=".s"))
    content[48] = machine
    code = read_code_object(bytes(content), "k")
    assert (code.arch, code.suits(target), code.suits("gfx1250")) == (target, True, suits_gfx1250)
    [report] = reports_of(bytes(content), llvm(22).objdump)
    assert "reads v257" in report.findings[0].message


def test_tritons_kernels_are_told_from_clangs(compile_kernel, data):
    pointers = ", ".join(f"{{.offset: {offset}, .size: 8, .value_kind: global_buffer}}" for offset in (0, 8))
    note = f".args: [{pointers}]\n    .uniform_work_group_size: 1\n    .sgpr_count"
    like_triton = compile_kernel(kernel_source("").replace(".sgpr_count", note), suffix=".s")
    assert read_code_object(like_triton, "k").kernel(None).from_triton
    assert not read_code_object(compile_kernel("__global__ void k(int*, int*) {}"), "k").kernel(None).from_triton


def test_device_code_that_is_not_generated_yet_is_explained(containers):
    with pytest.raises(InputError, match="-fgpu-rdc"):
        code_objects_in(containers["relocatable"], "k.o")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"\x89PNG\r\n", "not a code object"),
        (b"KPAK\x01\0\0\0", "kpack archive"),
        (b"!<arch>\n", "static library; give its objects"),
        (b"CCOB\x09\0" + bytes(40), "version 9"),
        (b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 64, "truncated or damaged"),
        (Path("/bin/sh").read_bytes(), "holds no AMDGPU code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named_and_explained(content, message):
    with pytest.raises(InputError, match=f"^some file: .*{message}"):
        code_objects_in(content, "some file")


def read_all(content):
    return [read_code_object(each, "damaged") for each in code_objects_in(content, "damaged")]


def damaged(content, draw):
    changed = bytearray(content)
    near_a_header = st.integers(0, 130) | st.integers(len(content) - 1100, len(content) - 1)
    for position in draw(st.lists(near_a_header | st.integers(0, len(content) - 1), min_size=1, max_size=6)):
        changed[position % len(content)] = draw(st.sampled_from([0, 0xFF]) | st.integers(0, 255))
    return bytes(changed)


@SEEDED
@given(choices=st.data())
def test_a_truncated_file_is_always_refused(data, containers, choices):
    content = choices.draw(st.sampled_from([data, *(containers[name] for name in ("bundle", "compressed", "library"))]))
    with pytest.raises(InputError, match=r"^damaged: "):
        read_all(content[: choices.draw(st.integers(0, len(content) - 1))])


@SEEDED
@given(choices=st.data())
def test_damage_gives_a_result_or_a_clear_error(data, containers, choices):
    content = choices.draw(st.sampled_from([data, *(containers[name] for name in ("bundle", "compressed", "library"))]))
    with suppress(InputError):
        assert read_all(damaged(content, choices.draw))


@settings(SEEDED, max_examples=25)
@given(choices=st.data())
def test_any_words_in_place_of_code_are_analysed(compile_kernel, llvm, choices):
    content = compile_kernel(shipped("kernels") / "lds_pipeline.hip", "-g", "-DDRAIN=0")
    code = next(segment.data for segment in read_code_object(content, "k").segments if segment.executable)[:400]
    changed = bytearray(code)
    for position in choices.draw(st.lists(st.integers(0, len(code) - 1), min_size=1, max_size=4)):
        changed[position] = choices.draw(st.integers(0, 255))
    [report] = reports_of(content.replace(code, changed), llvm(22).objdump)
    assert report.status in ("clean", "hazard", "unknown")


def test_a_listing_keeps_every_detail(compile_kernel, llvm):
    body = """
        v_fma_f32 v1, -|v2|, 0.5, s3 clamp
        v_dual_mov_b32 v0, -1 :: v_dual_add_f32 v3, v4, v5
        .Lback: v_mov_b32_dpp v1, v2 quad_perm:[3,2,1,0] row_mask:0xf bank_mask:0x3
        s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1
        global_inv scope:SCOPE_SE
        s_wait_loadcnt_dscnt 0x11c
        s_cbranch_scc1 .Lback
        .long 0x7f003936, 0xffffffff"""
    listing = disassemble(compile_kernel(kernel_source(body), suffix=".s"), "gfx1250", llvm(22).objdump)
    fma, pair, dpp, setreg, invalidate, wait, branch, true16, junk, *_ = parse_listing(listing)
    assert [(each.text, each.neg, each.abs, each.value) for each in fma.operands[1:3]] == [
        ("v2", True, True, 0),
        ("0.5", False, False, 0.5),
    ]
    assert (fma.modifiers, fma.size) == ({"clamp": True}, 8)
    assert (pair.operands[1].value, pair.dual.opcode, pair.dual.operands[2].index) == (-1, "v_dual_add_f32", 5)
    assert (dpp.opcode, dpp.modifiers) == ("v_mov_b32", {"quad_perm": (3, 2, 1, 0), "row_mask": 15, "bank_mask": 3})
    assert [each.kind for each in setreg.operands] == ["name", "int"]
    assert (invalidate.operands, invalidate.modifiers) == ((), {"scope": "SCOPE_SE"})
    assert (wait.words, waits_of(wait)) == ((0xBFC8011C,), {Counter.LOAD: 1, Counter.DS: 28})
    assert branch.target == dpp.address
    assert true16.operands[0].half == "h"
    assert junk.undecoded


def test_a_span_limits_the_listing(data, llvm):
    symbol = read_code_object(data, "k").symbols["_Z4copyPf"]
    listing = disassemble(data, "gfx1250", llvm(22).objdump, range(symbol.address, symbol.address + symbol.size))
    instructions = parse_listing(listing)
    assert ({each.function for each in instructions}, instructions[-1].opcode) == ({symbol.name}, "s_endpgm")


def test_both_encodings_of_a_scaled_wmma_are_read(compile_kernel, llvm):
    body = ".long 0xcc350000, 0x04025501, 0xcc330022, 0x02022502; .long 0xcc350000, 0x02025501, 0xcc330022, 0x02022502"
    listing = disassemble(compile_kernel(kernel_source(body), suffix=".s"), "gfx1250", llvm(22).objdump)
    by_llvm_22, by_llvm_23, *_ = parse_listing(listing)
    assert by_llvm_22.text == by_llvm_23.text
    assert (by_llvm_23.opcode, by_llvm_23.size) == ("v_wmma_scale_f32_16x16x128_f8f6f4", 16)


@pytest.mark.parametrize(
    ("by_amd", "by_llvm"),
    [
        (".long 0xd0310000, 0, 0x7c7c2420", "tensor_load_to_lds s[32:35], s[36:43]"),
        (".long 0xd0314000, 0, 0x7c7c2420", "tensor_store_from_lds s[32:35], s[36:43]"),
        (".long 0xcc880000, 0x1a020108", "v_wmma_f32_32x16x128_f4 v[0:15], v[8:23], v[0:7], 0"),
        (
            ".long 0xcc350000, 0x00025328, 0xcc880000, 0x1a020108",
            "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[8:23], v[0:7], 0, v40, v41",
        ),
    ],
)
def test_the_encodings_of_amds_assembler_are_read(compile_kernel, llvm, by_amd, by_llvm):
    data = compile_kernel(kernel_source(f"{by_amd}; {by_amd}; {by_llvm}"), suffix=".s")
    *instructions, end = parse_listing(disassemble(data, "gfx1250", llvm(22).objdump))
    assert [each.text for each in instructions] == [by_llvm] * 3
    assert end.opcode == "s_endpgm"
