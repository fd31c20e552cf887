"""The suites, kernels, examples and dashboard templates that ship with regress."""

from pathlib import Path
from typing import Literal


def shipped(folder: Literal["suites", "kernels", "dashboards", "examples"]) -> Path:
    """The folder is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "shipped" / folder
    return installed if installed.is_dir() else package.parent / folder
