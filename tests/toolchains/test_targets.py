import re

import pytest

from regress.targets import TARGET_PATTERN, is_gfx1250, runs_on


@pytest.mark.parametrize(
    ("code", "gpu", "runs"),
    [
        ("gfx1250", "gfx1250:xnack-", True),
        ("gfx942:xnack+", "gfx942:sramecc+:xnack-", False),
        ("gfx1250", "gfx1250-strict", False),
        ("gfx1250-strict", "gfx1250", False),
        ("gfx12-5-generic", "gfx1250", True),
        ("gfx12-5-generic", "gfx1201", False),
        ("gfx12-generic", "gfx1250", False),
    ],
)
def test_which_code_runs_on_which_gpu(code, gpu, runs):
    assert runs_on(code, gpu) is runs
    assert re.match(TARGET_PATTERN, code)


def test_three_targets_have_gfx1250s_instructions():
    targets = ["gfx1250:xnack-", "gfx1250-strict", "gfx12-5-generic", "gfx12-generic", "gfx1251"]
    assert [target for target in targets if is_gfx1250(target)] == targets[:3]
