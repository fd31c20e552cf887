import itertools
import random

from regress.flaky.conditions import explain

MICROSCALE = {
    "a_layout": ["row", "col"],
    "b_layout": ["row", "col"],
    "group": [64, 128],
    "b_type": ["fp8", "bf16", "fp4"],
}


def conditions(axes, signature_for):
    matrix = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    found = explain((params, signature_for(**params) or None) for params in matrix)
    return {each.signature: each.conditions for each in found}


def microscale_fault(b_type, b_layout, mended=False, **_):
    return not mended and (b_type == "fp4" or (b_type, b_layout) == ("bf16", "col")) and "wrong"


def test_two_causes_with_one_signature():
    assert conditions(MICROSCALE, microscale_fault) == {"wrong": ("b_type = fp4", "b_type = bf16 and b_layout = col")}


def test_the_mended_param_appears_where_it_is_needed():
    assert conditions(MICROSCALE | {"mended": [False, True]}, microscale_fault) == {
        "wrong": ("b_type = fp4 and mended = false", "b_type = bf16 and mended = false and b_layout = col")
    }


def test_each_signature_has_its_own_conditions():
    def fault(b_type, group, **_):
        return "crash" if b_type == "fp4" else group == 64 and "wrong"

    assert conditions(MICROSCALE, fault) == {"crash": ("b_type = fp4",), "wrong": ("group = 64",)}


def test_neighbouring_values_are_joined():
    axes = {"k": [32, 64, 128, 256, 512, 1024, 2048], "type": ["f16", "bf16", "f32"]}
    assert conditions(axes, lambda k, type: k > 64 and type != "f32" and "wrong") == {
        "wrong": ("k >= 128 and type in (f16, bf16)",)
    }


def test_scattered_failures_have_no_conditions():
    rng = random.Random(4)
    axes = dict.fromkeys("abcd", range(3))
    assert conditions(axes, lambda **_: rng.random() < 0.3 and "wrong") == {"wrong": ()}


def test_nothing_separates_cases_that_all_fail():
    assert conditions(MICROSCALE, lambda **_: "wrong") == {"wrong": ()}
