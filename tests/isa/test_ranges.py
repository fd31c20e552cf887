"""A range that leaves out a real value would clear a real race, so each formula is held to plain integers."""

import random

import pytest

from regress.isa.addresses import arithmetic
from regress.isa.addresses import ranges as r


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


MEANINGS = {
    "v_add_nc_u32": lambda a, b: a + b,
    "v_sub_nc_u32": lambda a, b: a - b,
    "s_addk_co_i32": lambda a, b: a + signed(b, 16),
    "v_mul_lo_u32": lambda a, b: a * b,
    "v_mul_hi_u32": lambda a, b: a * b >> 32,
    "v_mul_u32_u24": lambda a, b: (a % 2**24) * (b % 2**24),
    "v_mad_i32_i24": lambda a, b, c: signed(a, 24) * signed(b, 24) + c,
    "v_lshlrev_b32": lambda a, b: b << a % 32,
    "v_lshrrev_b32": lambda a, b: b >> a % 32,
    "v_ashrrev_i32": lambda a, b: signed(b) >> a % 32,
    "v_and_b32": lambda a, b: a & b,
    "v_or_b32": lambda a, b: a | b,
    "v_xor_b32": lambda a, b: a ^ b,
    "s_and_not1_b32": lambda a, b: a & ~b,
    "v_min_i32": lambda a, b: min(a, b, key=signed),
    "v_max_u32": lambda a, b: max(a, b),
    "v_bfe_u32": lambda a, b, c: a >> b % 32 & (1 << c % 32) - 1,
    "v_bfi_b32": lambda a, b, c: a & b | ~a & c,
    "v_lshl_or_b32": lambda a, b, c: a << b % 32 | c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
}


def sample(chance):
    """A range made by joining a few numbers, and one of them."""
    base = chance.choice([0, 0, 2**31 - 64, 2**32 - 64, chance.getrandbits(32)])
    step = 1 << chance.randrange(8)
    members = [(base + step * chance.randrange(40)) % 2**32 for _ in range(chance.choice([1, 1, 2, 3]))]
    members += [0x7FFFFFFF] * (chance.random() < 0.1)
    value = r.constant(members[0])
    for member in members[1:]:
        value = chance.choice([r.join, r.join, r.widen])(value, r.constant(member))
    return value, chance.choice(members)


def holds(value, number):
    low, high = value.low.item(), value.high.item()
    return number == value.stray or (low <= number <= high and (number - low) % value.step == 0)


@pytest.mark.parametrize("name", MEANINGS)
def test_a_result_holds_every_real_value_and_is_exact_for_exact_sources(name):
    chance, meaning = random.Random(name), MEANINGS[name]
    for _ in range(300):
        sources, numbers = zip(*(sample(chance) for _ in range(meaning.__code__.co_argcount)), strict=True)
        result = arithmetic.formula(name)(*sources)
        assert holds(result, meaning(*numbers) % 2**32), numbers
        assert result.exact or not all(source.exact for source in sources)


def test_comparisons_and_truth_tables_hold_every_real_value():
    chance = random.Random(1)
    for _ in range(400):
        (a, x), (b, y), (c, z) = sample(chance), sample(chance), sample(chance)
        for relation, truth in (("lt", x < y), ("le", x <= y), ("eq", x == y), ("lg", x != y)):
            assert holds(arithmetic.compare(relation, False, a, b), truth)
        assert holds(arithmetic.compare("gt", True, a, b), signed(x) > signed(y))
        table = chance.randrange(256)
        bits = (table >> (4 * (x >> n & 1) + 2 * (y >> n & 1) + (z >> n & 1)) & 1 for n in range(32))
        assert holds(arithmetic.bit_operation(table, a, b, c), sum(bit << n for n, bit in enumerate(bits)))
