"""The ways in which Triton programs pass memory and choose kernels. All of these are sound."""

import subprocess

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, inside) + tl.load(y + offsets, inside), inside)


def test_views_of_one_tensor_as_several_arguments():
    both = torch.rand(2, 1024, device=DEVICE)
    expected = both.sum(0)
    assert both.device == DEVICE
    add[(4,)](both[0], both[1], both[0], 1024, BLOCK=256)
    torch.testing.assert_close(both[0], expected)


@triton.jit
def gather(table, outputs):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(outputs[0] + tl.program_id(0), tl.load(source))


def test_a_table_of_pointers_and_a_tuple():
    sources = [torch.full((1,), float(value), device="cuda") for value in (3, 5)]
    out = torch.empty(2, device="cuda")
    gather[(2,)](torch.tensor([source.data_ptr() for source in sources], device="cuda"), (out,))
    assert out.tolist() == [3, 5]


@triton.jit
def square(a, out):
    tile = a.load([0, 0])
    out.store([0, 0], tl.dot(tile, tile))


def test_tensor_descriptors_made_on_the_host():
    a = torch.randint(-3, 4, (32, 32), device="cuda").half()
    out = torch.empty(32, 32, device="cuda")
    square[(1,)](*(TensorDescriptor.from_tensor(tensor, [32, 32]) for tensor in (a, out)))
    assert torch.equal(out, a.float() @ a.float())


def test_the_autotuner_lets_the_seed_choose_and_stores_no_choice(monkeypatch):
    configs = [triton.Config({"BLOCK": block}) for block in (128, 256)]
    x, chosen = torch.rand(1024, device="cuda"), []
    for seed in [*range(8), *range(8)]:
        monkeypatch.setenv("REGRESS_SEED", str(seed))
        tuned, out = triton.autotune(configs, key=["n"], cache_results=True)(add), torch.empty_like(x)
        tuned[lambda meta: (1024 // meta["BLOCK"],)](x, x, out, 1024)
        assert torch.equal(out, x + x)
        chosen.append(tuned.best_config.kwargs["BLOCK"])
    assert set(chosen) == {128, 256}
    assert chosen[:8] == chosen[8:]


def test_a_benchmark_runs_its_function_once():
    calls = []
    assert len(triton.testing.do_bench(lambda: calls.append(1), quantiles=[0.5, 0.2, 0.8])) == 3
    assert calls == [1]


def test_pytorch_and_rocminfo_describe_the_gpu_as_the_hip_runtime_does():
    hip, ours = triton.runtime.driver.active.utils.get_device_properties(0), torch.cuda.get_device_properties(0)
    assert (ours.gcnArchName, ours.warp_size) == (hip["arch"], hip["warpSize"])
    assert (ours.multi_processor_count, ours.shared_memory_per_block) == (
        hip["multiprocessor_count"],
        hip["max_shared_mem"],
    )
    lines = subprocess.check_output(["rocminfo"], text=True).splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert (fields["Name"], int(fields["Compute Unit"])) == (hip["arch"], hip["multiprocessor_count"])
