"""Tests that pass with PyTorch on a real GPU, and so must pass on the simulated one."""

import threading
from unittest import mock

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda", 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(4, device="cuda"),
        lambda: torch.ones(4, device=0),
        lambda: torch.ones(4, device=GPU)[1:] * 2,
        lambda: torch.ones(4).cuda(),
        lambda: torch.ones(4).to("cuda:0", torch.float16),
        lambda: torch.ones(4).to(device="cuda"),
        lambda: torch.ones(4).to(torch.ones(1).cuda()),
        lambda: torch.ones(4, pin_memory=True).pin_memory().cuda(non_blocking=True),
        lambda: torch.zeros_like(torch.ones(4).cuda()),
        lambda: torch.cat([torch.ones(4).cuda()] * 2),
        lambda: torch.ones(2, 2).cuda().max(0).values,
        lambda: torch.rand(4, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1)),
        lambda: torch.nn.Linear(2, 2).cuda().weight,
        lambda: torch.nn.Linear(2, 2).to(device="cuda").weight,
    ],
)
def test_a_tensor_is_on_the_gpu(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.is_cpu, tensor.get_device()) == (GPU, True, False, 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(4) + 1,
        lambda: torch.from_numpy(np.ones(4)),
        lambda: torch.ones(4, device="cuda").cpu()[1:],
        lambda: torch.ones(4, device="cuda").to("cpu"),
        lambda: torch.ones(4).copy_(torch.ones(4).cuda()),
        lambda: torch.ones_like(torch.ones(4).cuda(), device="cpu"),
    ],
)
def test_a_tensor_is_on_the_host(make):
    tensor = make()
    assert (tensor.device.type, tensor.is_cuda, tensor.get_device()) == ("cpu", False, -1)


def test_a_move_copies_and_staying_does_not():
    array = np.zeros(4)
    host = torch.from_numpy(array)
    on_gpu = host.cuda()
    before = on_gpu.cpu()
    for tensor in on_gpu, host.to("cuda"), torch.as_tensor(array, device="cuda"):
        tensor += 1
    assert (array.sum(), before.sum(), on_gpu.sum()) == (0, 0, 4)
    assert on_gpu.cuda() is on_gpu.to("cuda") is on_gpu
    assert host.cpu() is host


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda
        assert torch.ones(1, device="cpu").is_cpu
    torch.set_default_device("cuda")
    try:
        assert torch.arange(3).is_cuda
    finally:
        torch.set_default_device(None)
    assert torch.ones(1).is_cpu


def test_other_kinds_of_tensor():
    assert torch.ones(1, device="meta").device.type == "meta"
    assert torch.eye(2, device="cuda").to_sparse().to_dense().sum() == 2
    assert torch.vmap(torch.sum)(torch.ones(2, 3, device="cuda")).tolist() == [3, 3]


def test_a_histogram_of_integers():
    counts = torch.histc(torch.tensor([0, 2, 2], device="cuda"), bins=3, max=2)
    assert (counts.tolist(), counts.dtype) == ([1, 0, 2], torch.int64)


def test_there_is_no_second_gpu():
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device=f"cuda:{torch.cuda.device_count()}")


def test_the_gpus_seed():
    draws = []
    for _ in range(2):
        torch.cuda.manual_seed(5)
        draws.append(torch.rand(4, device="cuda"))
    assert torch.equal(*draws)


def test_streams_and_events():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.device(0), torch.cuda.stream(stream := torch.cuda.Stream()):
        start.record()
        torch.ones(1, device="cuda").record_stream(stream)
        end.record()
    torch.cuda.current_stream().wait_stream(stream)
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0


def test_a_test_can_patch_what_it_is_told():
    with mock.patch("torch.cuda.is_available", return_value=False):
        assert not torch.cuda.is_available()
    assert torch.cuda.is_available()


def test_another_thread():
    made = []
    thread = threading.Thread(target=lambda: made.append(torch.ones(1, device="cuda")))
    thread.start()
    thread.join()
    assert made[0].is_cuda


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        assert gradient.is_cuda
        return gradient * torch.full((1,), 2.0, device="cuda")


def test_a_backward_pass_and_a_step():
    x = torch.ones(2, device="cuda", requires_grad=True)
    Double.apply(x).sum().backward()
    torch.optim.SGD([x], lr=1).step()
    assert x.tolist() == [-1, -1]


def test_a_custom_operator_runs_the_kernel_of_its_device():
    @torch.library.custom_op("example::where", mutates_args=(), device_types="cuda")
    def where(x: torch.Tensor) -> torch.Tensor:
        return torch.ones(1, device="cuda")

    where.register_kernel("cpu")(lambda x: torch.zeros(1))
    assert (where(torch.ones(1).cuda()).item(), where(torch.ones(1)).item()) == (1, 0)


def test_a_compiled_function():
    assert torch.compile(lambda x: x + torch.ones(1, device="cuda"))(torch.ones(1).cuda()).item() == 2
