import pytest

from tests.isa.assembly import MEMORY_RULES, kernel_source, reports_of


@pytest.fixture(scope="session")
def check(compile_kernel, llvm):
    """The report on a kernel made of these instructions."""

    def run(body, arch="gfx1250", **frame):
        flags = ["-Xclangas", "-target-feature", "-Xclangas", "+real-true16"] if ".l" in body else []
        data = compile_kernel(kernel_source(body, arch, **frame), *flags, arch=arch, suffix=".s")
        [report] = reports_of(data, llvm(22).objdump, MEMORY_RULES)
        return report

    return run


@pytest.fixture(scope="session")
def found(check):
    """The rule and certainty of each finding in a kernel that can be followed."""

    def run(body, arch="gfx1250", **frame):
        report = check(body, arch, **frame)
        assert report.unknowns == []
        return sorted({(finding.rule, finding.certainty) for finding in report.findings})

    return run
