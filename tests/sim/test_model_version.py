"""A seed gives the same bits as when its model version was recorded, at every vector width.

After raising MODEL_VERSION, record its traces with: python -m tests.sim.test_model_version
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from regress.model import digest_of
from regress.runners.sim.attempt import launch
from regress.sim.library import model_version
from tests.sim import harness
from tests.sim.assembly import Snippets

TRACES = Path(__file__).with_name("golden_traces.json")
SEEDS = 40

# Assembly and not HIP, so that no compiler can change them. Each leaves something that the model decides in v1 to v4.
MATRICES = ";".join(
    f"v_mul_lo_u32 v{n}, v{1 + n % 4}, {2 * n + 1}; v_and_b32 v{n}, 0xb7b7b7b7, v{n}" for n in range(8, 16)
)
KEEP_SUMS = "v_mov_b32 v1, v8; v_mov_b32 v2, v11; v_mov_b32 v3, v12; v_mov_b32 v4, v15"
BODIES = {
    "pending loads": "global_load_b32 v1, v0, s[2:3] offset:256; s_nop 0; v_mov_b32 v2, v1; ds_load_b32 v3, v0;"
    "global_load_async_to_lds_b32 v0, v0, s[2:3]; v_xor_b32 v5, 128, v0; ds_load_b32 v4, v5; s_wait_idle",
    "order of waves": "v_mov_b32 v5, 0; global_atomic_add_u32 v1, v5, v2, s[2:3] th:TH_ATOMIC_RETURN; s_wait_loadcnt 0;"
    "ds_storexchg_rtn_b32 v2, v5, v1; s_barrier_signal -1; s_barrier_wait -1; ds_load_b32 v3, v5; s_wait_idle",
    "caches": "global_store_b32 v0, v4, s[2:3]; s_wait_storecnt 0; s_load_b32 s4, s[2:3], 0; s_wait_idle;"
    "v_mov_b32 v2, s4; global_atomic_add_u32 v0, v3, s[2:3] offset:256; global_load_b32 v3, v0, s[2:3] offset:256;"
    "s_wait_idle",
    "floats": "v_fma_f32 v1, v1, v2, v3; v_pk_fma_f16 v2, v2, v3, v4; v_cvt_pk_bf16_f32 v3, v3, v4;"
    "v_add_f32 v4, v4, v4",
    "transcendentals": "v_cvt_f32_i32 v5, v1; v_mul_f32 v5, 0x31000000, v5;"
    "v_exp_f32 v1, v5; v_log_f32 v2, v2; v_sin_f32 v3, v5; v_tanh_f32 v4, v5",
    "bf16 matrices": f"{MATRICES}; v_wmma_f32_16x16x32_bf16 v[8:15], v[8:15], v[8:15], 1.0; {KEEP_SUMS}",
    "fp8 matrices": f"{MATRICES}; v_wmma_f32_16x16x64_fp8_bf8 v[8:15], v[8:15], v[8:15], 0; {KEEP_SUMS}",
}
SNIPPETS = Snippets(BODIES, threads=64)
ROWS = (np.arange(1, 257, dtype=np.uint32) * np.uint32(2_654_435_761)).reshape(4, 64)


def traces():
    found = {}
    for name in BODIES:
        program, work = SNIPPETS.launch(name, ROWS, grid=2)
        runs = [launch(program, work, seed) for seed in range(SEEDS)]
        assert not any(run.status for run, _ in runs)
        found[name] = digest_of(b"".join(buffers[0].data.tobytes() for _, buffers in runs))[:16]
    return found


def test_seeds_give_the_recorded_bits():
    recorded = json.loads(TRACES.read_text())
    assert traces() == recorded.get(str(model_version())), "raise MODEL_VERSION, and record its traces"


@pytest.mark.parametrize("width", ["baseline", "avx2"])
def test_narrower_vectors_give_the_same_bits(width):
    script = (
        "import json; from regress.sim.library import vector_width; from tests.sim.test_model_version import traces;"
        "print(json.dumps([vector_width(), traces()]))"
    )
    env = os.environ | {"REGRESS_SIM_WIDTH": width}
    used, found = json.loads(subprocess.check_output([sys.executable, "-c", script], env=env, cwd=harness.ROOT))
    assert used in ("baseline", width)
    assert found == traces()


if __name__ == "__main__":
    versions = json.loads(TRACES.read_text())
    if str(model_version()) in versions:
        sys.exit(f"model version {model_version()} is recorded already; raise MODEL_VERSION and install again")
    TRACES.write_text(json.dumps(versions | {str(model_version()): traces()}, indent=2) + "\n")
