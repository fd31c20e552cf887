"""Makes a kernel of a few lines of assembly, and checks it. The benchmarks use it too."""

from regress.isa.checks.checking import check_kernel
from regress.isa.code_object import read_code_object
from regress.isa.disassembly import disassemble, parse_listing
from regress.isa.flow.control_flow import Program
from regress.isa.rules.builtin import builtin_rules, memory_rules

MEMORY_RULES = memory_rules()  # Snippets that test these leave out the spacers that the other rules ask for.

FRAME = """
.text
.globl k
.p2align 8
.type k,@function
k:
{body}
s_endpgm
.Lend:
.size k, .Lend - k
{functions}

.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_group_segment_fixed_size 16384
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 256
  .amdhsa_next_free_sgpr 96
  {mode}
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: k
    .symbol: k.kd
    .kernarg_segment_size: 0
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 16384
    .private_segment_fixed_size: 0
    .wavefront_size: {wave_size}
    .sgpr_count: 96
    .vgpr_count: 256
    .max_flat_workgroup_size: {block}
.end_amdgpu_metadata
"""


def kernel_source(body, arch="gfx1250", block=128, functions=""):
    """In `body` and `functions`, a semicolon separates instructions as a new line does."""
    gfx9 = arch.startswith("gfx9")
    return FRAME.format(
        body=body.replace(";", "\n"),
        functions=functions.replace(";", "\n"),
        mode=".amdhsa_accum_offset 128" if gfx9 else "",
        wave_size=64 if gfx9 else 32,
        block=block,
    )


def program_of(data, objdump):
    code = read_code_object(data, "kernel")
    return Program(code, parse_listing(disassemble(data, code.arch, objdump)))


def reports_of(data, objdump, rules=None):
    program = program_of(data, objdump)
    return [check_kernel(program, kernel, rules or builtin_rules()) for kernel in program.code.kernels]
