"""A value that leaves out a real number would clear a real race, so each formula is held to plain integers."""

import random

import pytest

from regress.isa.addresses import arithmetic
from regress.isa.addresses import ranges as r
from regress.isa.addresses import values as v
from regress.isa.addresses.algebra import Algebra, Purpose
from regress.isa.addresses.values import Infeasible, Site


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


MEANINGS = {
    "v_add_nc_u32": lambda a, b: a + b,
    "v_sub_nc_u32": lambda a, b: a - b,
    "s_addk_co_i32": lambda a, b: a + signed(b, 16),
    "v_mul_lo_u32": lambda a, b: a * b,
    "v_mul_hi_u32": lambda a, b: a * b >> 32,
    "v_mul_hi_i32": lambda a, b: signed(a) * signed(b) >> 32,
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
    "s_max_i32": lambda a, b: max(a, b, key=signed),
    "s_min_u32": lambda a, b: min(a, b),
    "v_max_u32": lambda a, b: max(a, b),
    "v_bfe_u32": lambda a, b, c: a >> b % 32 & (1 << c % 32) - 1,
    "v_bfi_b32": lambda a, b, c: a & b | ~a & c,
    "v_lshl_or_b32": lambda a, b, c: a << b % 32 | c,
    "v_xad_u32": lambda a, b, c: (a ^ b) + c,
}
RELATIONS = {
    ("lt", False): lambda a, b: a < b,
    ("le", False): lambda a, b: a <= b,
    ("eq", False): lambda a, b: a == b,
    ("lg", False): lambda a, b: a != b,
    ("gt", True): lambda a, b: signed(a) > signed(b),
    ("ge", True): lambda a, b: signed(a) >= signed(b),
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


def on_ranges(formula, *sources):
    return formula.evaluate(list(map(v.from_range, sources)), Algebra().apply).base


@pytest.mark.parametrize("name", MEANINGS)
def test_a_result_holds_every_real_value_and_is_exact_for_exact_sources(name):
    chance, meaning = random.Random(name), MEANINGS[name]
    for _ in range(200):
        sources, numbers = zip(*(sample(chance) for _ in range(meaning.__code__.co_argcount)), strict=True)
        result = on_ranges(arithmetic.formula(name), *sources)
        assert holds(result, meaning(*numbers) % 2**32), numbers
        assert result.exact or not all(source.exact for source in sources)


def test_comparisons_and_truth_tables_hold_every_real_value():
    chance = random.Random(1)
    for _ in range(300):
        (a, x), (b, y), (c, z) = sample(chance), sample(chance), sample(chance)
        for relation, truth in RELATIONS.items():
            assert holds(on_ranges(arithmetic.comparison(*relation), a, b), truth(x, y))
        table = chance.choice([chance.randrange(256), 0xFE, 0x96, 0xEA, 0xEC, 0xF8])
        bits = (table >> (4 * (x >> n & 1) + 2 * (y >> n & 1) + (z >> n & 1)) & 1 for n in range(32))
        assert holds(on_ranges(arithmetic.bit_operation(table), a, b, c), sum(bit << n for n, bit in enumerate(bits)))


CONSTANTS = [-5, -2, -1, 0, 1, 2, 3, 7, 12, 31, 255, 0x6000, 0x7FFFFFFE, 0xAAAAAAAB, 0x55555556, 0xCCCCCCCD]
SAME = dict(MEANINGS) | {"v_mul_lo_u32": None}  # Products of unknowns would overflow.


def real_value(value, inputs):
    """What a uniform value is for those inputs, going by the definitions of its unknowns."""

    def of_symbol(symbol):
        if not symbol.operands:
            return inputs[symbol]
        a, b, *remainder = (signed(real_value(each, inputs)) for each in symbol.operands)
        if remainder:
            if (a - remainder[0]) % b:
                raise Infeasible  # This is another case's path.
            return (a - remainder[0]) // b
        return signed(r.OPERATIONS[symbol.operation](r.constant(a), r.constant(b)).number)

    return (value.offset + sum(count * of_symbol(symbol) for symbol, count in value.terms)) % 2**32


def test_sums_of_unknowns_and_the_facts_about_them_agree_with_a_real_run():
    """Runs random programs twice: on small numbers, and on unknowns that are split and tested as those numbers are."""
    checked = 0
    for seed in range(250):
        chance, algebra = random.Random(seed), Algebra()
        inputs, registers = {}, []
        for position in range(2):
            number, divisor = chance.randrange(-20, 200), chance.choice([1, 3, 4, 5, 6, 8])
            site = Site(0, position, 1)
            algebra.remainders = {site: (divisor, number % divisor)}
            algebra.start((0, position), Purpose.ADDRESS)
            inputs[algebra.leaf("input", site, False, False).terms[0][0]] = number
            registers.append((algebra.input(False, False), number % 2**32))
        for position in range(2, 12):
            algebra.start((0, position), Purpose.ADDRESS)
            constant = chance.choice(CONSTANTS)
            pool = [
                chance.choice(registers),
                chance.choice([*registers, *[(v.number(constant), constant % 2**32)] * 6]),
            ]
            (a, x), (b, y) = pool if chance.random() < 0.7 else pool[::-1]
            if chance.random() < 0.35:
                relation, truth = chance.choice(list(RELATIONS.items()))
                value, number = arithmetic.comparison(*relation).evaluate([a, b], algebra.apply), int(truth(x, y))
                algebra.facts = algebra.facts.assuming(value, bool(number)) if value.terms else algebra.facts
            else:
                name = chance.choice(
                    [name for name, meaning in SAME.items() if meaning and meaning.__code__.co_argcount == 2]
                )
                value, number = arithmetic.formula(name).evaluate([a, b], algebra.apply), MEANINGS[name](x, y) % 2**32
            assert holds(algebra.facts.to_range(value), number), seed
            if value.uniform:
                assert real_value(algebra.resolved(value, {}), inputs) == number, seed
                checked += 1
            if abs(signed(number)) < 1000:
                registers.append((value, number))
    assert checked > 2000
