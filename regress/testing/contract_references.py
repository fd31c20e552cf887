"""What the kernels in contract.hip should compute."""

from typing import Any

import numpy as np


def added(values: Any, amount: int) -> Any:
    return values + amount


def one_too_many(values: Any, amount: int) -> Any:
    return values + amount + (np.arange(32) == 7)


def echoed() -> Any:
    return [11, 22, 33, -4, 5, 6, -700, 10]


def reversed_blocks() -> Any:
    return np.arange(288).reshape(12, 24)[:, ::-1]


def ones() -> Any:
    return np.ones(32)


def consumed(values: Any) -> Any:
    return values + 1
