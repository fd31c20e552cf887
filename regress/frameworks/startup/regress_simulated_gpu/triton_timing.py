"""Triton's benchmarks and autotuner, with no time to measure."""

import functools
import inspect
import math
import random
from collections.abc import Callable
from typing import Any

import triton.testing
from triton.runtime.autotuner import Autotuner

from . import runtime

_benchmark_config = Autotuner._bench


def apply() -> None:
    for name in "do_bench", "do_bench_cudagraph":
        setattr(triton.testing, name, _running_once(getattr(triton.testing, name)))
    Autotuner._bench = _rank_config
    Autotuner.check_disk_cache = _tune_without_cache


def _running_once(benchmark: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(benchmark)
    def run_once(*args: Any, **kwargs: Any) -> float | list[float]:
        given = inspect.signature(benchmark).bind(*args, **kwargs).arguments
        given["fn"]()
        if quantiles := given.get("quantiles"):
            return [runtime.MILLISECONDS] * len(quantiles) if len(quantiles) > 1 else runtime.MILLISECONDS
        return [runtime.MILLISECONDS] if given.get("return_mode") == "all" else runtime.MILLISECONDS

    return run_once


def _rank_config(tuner: Any, *args: Any, config: Any, **meta: Any) -> Any:
    """Any config that runs could win on a GPU, so the seed chooses, and many attempts check them all."""
    timings = _benchmark_config(tuner, *args, config=config, **meta)
    if isinstance(timings, list) and math.inf in timings:  # It does not fit the GPU.
        return timings
    return [random.Random(f"{runtime.seed()} {tuner.base_fn.__name__} {config}").random()] * 3


def _tune_without_cache(tuner: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> bool:
    """A real GPU may share Triton's cache, and must never find our choice there."""
    benchmark()
    return False
