"""Wraps a few lines of assembly as a kernel with one buffer, for what compilers cannot be made to emit."""

import numpy as np

from tests.sim import harness

ROWS = 8  # Of the buffer, each with a dword for every thread.

# At the start of a body v1 to v4 hold the first four rows, and at its end they are stored in the last four.
# s[2:3] is the buffer, and v0 the thread's offset in a row.
_KERNEL = """
.text
.globl {name}
.p2align 8
.type {name},@function
{name}:
  s_load_b64 s[2:3], s[0:1], 0
  v_lshlrev_b32 v0, 2, v0
  s_wait_kmcnt 0
  {loads}
  s_wait_loadcnt 0
  {body}
  s_mov_b32 exec_lo, -1
  {stores}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {name}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 1024
  .amdhsa_next_free_vgpr 16
  .amdhsa_next_free_sgpr 24
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_wavefront_size32 1
.end_amdhsa_kernel
"""
_NOTE = """
  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, .wavefront_size: 32,
     .group_segment_fixed_size: 1024, .private_segment_fixed_size: 0, .sgpr_count: 24, .vgpr_count: 16,
     .max_flat_workgroup_size: 64, .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}"""


class Snippets:
    """Bodies by name, assembled together. A semicolon separates instructions."""

    def __init__(self, bodies, threads=32):
        self.threads = threads
        self.entries = {name: f"k{number}" for number, name in enumerate(bodies)}
        row = 4 * threads
        loads = "\n".join(f"global_load_b32 v{n + 1}, v0, s[2:3] offset:{n * row}" for n in range(4))
        stores = "\n".join(f"global_store_b32 v0, v{n + 1}, s[2:3] offset:{(n + 4) * row}" for n in range(4))
        kernels = [
            _KERNEL.format(name=entry, body=bodies[name].replace(";", "\n"), loads=loads, stores=stores)
            for name, entry in self.entries.items()
        ]
        notes = "".join(_NOTE.format(name=entry) for entry in self.entries.values())
        metadata = f".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:{notes}\n...\n.end_amdgpu_metadata\n"
        self.source = "".join(kernels) + metadata

    def launch(self, name, rows=(), grid=1):
        data = np.zeros((ROWS, self.threads), np.uint32)
        for number, row in enumerate(rows):
            data[number] = row
        program = harness.build(self.source, suffix=".s")
        return program, harness.workload(program, self.entries[name], [harness.Out(data, data)], grid, self.threads)

    def registers(self, name, rows=(), seed=0):
        """v1 to v4 at the end."""
        return harness.buffers_after(*self.launch(name, rows), seed)[0][4:]
