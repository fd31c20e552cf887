"""Checks the `hip` runner on this host's GPU: `pytest --pyargs regress.testing.silicon`.

Two kernels fault or hang on purpose, so use a GPU that nobody else needs.
"""

import pytest

from regress import testing
from regress.model import Outcome
from regress.runners.hip.gpus import GpuEnv, find_gpus, probe
from regress.testing.contract import Run, outcomes
from regress.testing.kernels import RIGHT


class TestHipRunner(testing.KernelRunnerContract):
    runner = "hip"

    @pytest.fixture(autouse=True)
    def _take_the_first_gpus_architecture(self) -> None:
        found = find_gpus(GpuEnv())
        if not found.gpus:
            pytest.fail(f"there is no GPU: {found.why_none}", pytrace=False)
        self.arch = found.gpus[0].arch.partition(":")[0]

    def test_an_attempt_names_its_device_and_runtime_and_is_timed(self, run: Run) -> None:
        (attempt,) = run(self._case(RIGHT))
        assert outcomes([attempt]) == [Outcome.PASS]
        assert attempt.device.id in {gpu.device.id for gpu in find_gpus(GpuEnv()).gpus}
        assert "libamdhip64" in attempt.device.details["runtime"]
        assert attempt.results[0].metrics["kernel_ms"] > 0

    def test_each_gpu_can_be_singled_out_and_answers_a_probe(self) -> None:
        problems = {gpu.device.id: probe(gpu) for gpu in find_gpus(GpuEnv()).gpus}
        assert problems == dict.fromkeys(problems)
