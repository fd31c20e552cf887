"""A report as JUnit XML, for a CI system's test tab."""

import itertools

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from regress.errors import ExitCode
from regress.reports.document import Check, Heading, Report, Text
from regress.reports.text import one_line, printable

_RESULTS = {"failed": Failure, "error": Error, "skipped": Skipped}


def render(report: Report) -> str:
    document = JUnitXml("regress")
    checks = [*report.checks, *_check_for_exit_code(report)]
    failing = {check.group for check in checks if check.status == "failed"}
    checks.sort(key=lambda check: (check.group not in failing, check.group))
    for group, members in itertools.groupby(checks, key=lambda check: check.group):
        suite = TestSuite(one_line(group))
        suite.add_testcases([_test_case(check) for check in members])
        document.add_testsuite(suite)
    document.update_statistics()
    return '<?xml version="1.0" encoding="utf-8"?>\n' + str(document.tostring().decode()).split("?>\n", 1)[-1]


def _check_for_exit_code(report: Report) -> list[Check]:
    """A CI system that reads only this file must not show green for a command that did not succeed."""
    if report.exit_code is ExitCode.OK or any(check.status in ("failed", "error") for check in report.checks):
        return []
    text = "\n".join(block.text for block in report.blocks if isinstance(block, Heading | Text))
    return [Check("regress", f"exit code {report.exit_code.value}", "error", text)]


def _test_case(check: Check) -> TestCase:
    case = TestCase(one_line(check.name), one_line(check.group), round(check.seconds, 3))
    message = printable(check.message)
    if check.status == "passed":
        case.system_out = message
    else:
        result = _RESULTS[check.status](message.partition("\n")[0])
        result.text = message
        case.result = [result]
    return case
