"""Seeded random kernels, and their comparison between the host's C++ compiler and the simulator."""

import ctypes
import functools
import random
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

from regress.isa.code_object import read_code_object
from regress.isa.disassembly import disassemble
from regress.runners.sim.attempt import attempt
from regress.sim.records import code_record
from tests.sim import harness

LANES = 40  # A whole wave and part of another.
ROWS = 4  # Of inputs, for each type.
OUTPUTS = 32  # For each lane.
INTEGERS = ("u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64")
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES = (*INTEGERS, *FLOATS)
PRELUDE = f"#define LANES {LANES}\n" + Path(__file__).with_suffix(".h").read_text()

# In a form, @ is an operand of the same type, # a condition and $ a u32. T is the type, U its unsigned twin,
# W the unsigned type that C++ computes it in, and N its last bit.
INTEGER_FORMS = """
    W(@) + W(@); W(@) - W(@); W(@) * W(@); W(@) * W(@) + W(@); W(@) + W(@) + W(@); @ & @; @ | @; @ ^ @; ~@
    (@ & @) | (~@ & @); @ ^ @ ^ @; @ | ~@; ~(@ ^ @); W(@) << ($ & N); @ >> ($ & N); (W(@) << 3) + W(@); W(0) - W(@)
    (@ >> 3) & 15; (@ >> ($ & 7)) & ((1 << ($ & 7)) - 1); least<T>(@, @); most<T>(@, @); # ? @ : @; W(@) + (#)
    least<T>(most<T>(@, 3), 100); most<T>(most<T>(@, @), @); least<T>(most<T>(@, @), @); quotient<T>(@, @)
    remainder_of<T>(@, @); @ / 7; @ % 10; rotated<U>(@, $); saturated_sum<T>(@, @, LOW, HIGH)
    __builtin_popcountll(U(@)); leading_zeros<U>(@); trailing_zeros<U>(@); product_overflows<T>(@, @)
    u64($) * $ >> 32; i64(i32($)) * i32($) >> 32; u64($) * $ + W(@); i64(i32($)) * i32($) + u64(@)
    ($ & 0xffffff) * ($ & 0xffffff) + $; u32(i32($ << 8) >> 8) * u32(i32($ << 8) >> 8); hidden(__builtin_bswap32($))
    reversed($); ($ & 0xff00ff00) | ($ >> 8 & 0xff); $ << 16 | ($ & 0xffff); (unsigned __int128)u64(@) * u64(@) >> 64
"""
# F is the type that the C library's function takes, and ? the suffix of its name. Adding zero hides which
# zero fmin and fmax return, which C leaves open.
FLOAT_FORMS = """
    @ + @; difference<T>(@, @); @ * @; @ / @; @ + @; @ * @; -@; # ? @ : @; T(@ * @) + @; T(1.0f) / @; least<T>(@, @)
    __builtin_fabs?(@); __builtin_sqrt?(__builtin_fabs?(@)); __builtin_floor?(@); __builtin_ceil?(@)
    __builtin_trunc?(@); __builtin_rint?(@); __builtin_round?(@); __builtin_copysign?(@, tidy(@))
    __builtin_fmin?(@, @) + F(0); __builtin_fmax?(@, @) + F(0); __builtin_fmin?(__builtin_fmax?(@, 0), 1) + F(0)
    __builtin_fmax?(__builtin_fmax?(@, @), @) + F(0); hidden(__builtin_ldexp?(@, i32($ & 15) - 8))
"""
FUSED_FORMS = "fused(@, @, @); fused(@, T(-@), @); fused(@, @, T(-@))"


def _forms(text):
    return [form.strip() for line in text.strip().splitlines() for form in line.split(";")]


@dataclass
class _Writer:
    """Writes one kernel. A uniform expression is the same in every lane, so it goes to the scalar unit."""

    name: str
    rng: random.Random
    types: list[str]
    uniform: bool = False
    functions: list[str] = field(default_factory=list)
    loops: int = 0

    def variable(self, kind):
        return f"{kind}_{'u' if self.uniform else self.rng.choice('abu')}"

    def constant(self, kind):
        if kind in FLOATS:
            return f"{kind}({self.rng.choice([0.5, 1.0, -2.0, 4.0, 0.0, 3.0, 100.0, round(self.rng.gauss(0, 9), 3)])}f)"
        small, wide = (
            self.rng.randint(-16, 64),
            self.rng.getrandbits(self.rng.choice([8, 16, 31, 32, 33, 64])),
        )
        return f"{kind}({self.rng.choice([small, wide, -wide]) % 2**64}ull)"

    def input(self, kind):
        row = TYPES.index(kind) * ROWS + self.rng.randrange(ROWS)
        lane = self.rng.randrange(LANES) if self.uniform else "t"
        return f"load<{kind}>(in + {row * LANES} + {lane})"

    def condition(self, depth):
        kind = self.rng.choice(self.types)
        first, second = self.expression(kind, depth - 1), self.expression(kind, depth - 1)
        if kind in FLOATS and self.rng.random() < 0.2:
            return f"__builtin_{self.rng.choice(['isnan', 'isinf', 'isnormal'])}({_library_type(kind)}({first})) != 0"
        test = f"{self.rng.choice(['', '!'])}({first} {self.rng.choice(['<', '<=', '==', '!=', '>', '>='])} {second})"
        return (
            f"({test} {self.rng.choice(['&&', '||', '^'])} ({self.condition(0)}))" if self.rng.random() < 0.2 else test
        )

    def conversion(self, kind, depth):
        other = self.rng.choice(self.types)
        value = self.expression(other, depth - 1)
        if "bf16" in (kind, other):
            value, other = f"f32({value})", "f32"
        if kind in ("f16", "bf16") and other == "f32":
            value = f"hidden({value})"
        if kind in FLOATS or other in INTEGERS:
            return f"{kind}({value})"
        if self.rng.random() < 0.2:
            return f"{kind}(bits({value}))"
        limit = 2.0 ** (int(kind[1:]) - 1)
        return f"truncated<{kind}, {_library_type(other)}>({value}, {-limit if kind[0] == 'i' else -1}, {limit})"

    def expression(self, kind, depth):
        if depth <= 0 or self.rng.random() < 0.1:
            has_variable = kind in self.types
            return self.rng.choice([self.constant, self.input, *[self.variable if has_variable else self.input] * 3])(
                kind
            )
        if self.rng.random() < 0.2:
            return self.conversion(kind, depth)
        fill = {
            "@": lambda: self.expression(kind, depth - 1),
            "#": lambda: f"({self.condition(depth - 1)})",
            "$": lambda: self.expression("u32", depth - 2),
        }
        form = self.rng.choice(_forms_of(kind))
        return f"{kind}({''.join(fill[letter]() if letter in fill else letter for letter in form)})"

    def assignment(self):
        kind = self.rng.choice(self.types)
        target = f"{kind}_{'u' if self.uniform else self.rng.choice('ab')}"
        return f"{target} = {self.expression(kind, 3)}; hash = hash * 31 + bits({target});"

    def packed(self):
        kind = self.rng.choice(["u16", "i16", "f16", "bf16", "f32"])
        if kind not in self.types or self.uniform:
            return self.assignment()
        operator = self.rng.choice("+-*" if kind in FLOATS else "+-^&")
        values = ", ".join(f"({self.expression(kind, 1)})" for _ in range(4))
        return f"PACKED({kind}, {operator}, {kind}_a, {kind}_b, {values}); hash += bits({kind}_a) ^ bits({kind}_b);"

    def array(self):
        kind, index = self.types[0], lambda: f"{self.expression('u32', 1)} % 8"
        store = f"local[{index()}] = {self.expression(kind, 2)};"
        return f"{store} hash += bits(local[{index()}]) + {self.name}_table[{index()}];"

    def call(self):
        """Direct with a pointer to the caller's array, through a pointer, or recursive."""
        kind, number = self.rng.choice(self.types), len(self.functions)
        if self.rng.random() < 0.2:
            return f"hash += recursive({self.expression('u32', 1)}, {self.expression('u32', 1)} % 4);"
        names = [f"{self.name}_f{number + offset}" for offset in range(self.rng.choice([1, 1, 2]))]
        for name in names:
            callee = _Writer(name, self.rng, [kind])
            body = f"local[t % 8] = local[(t + 1) % 8]; return {callee.expression(kind, 2)};"
            values = ", ".join(f"{kind} {kind}_{letter}" for letter in "abu")
            self.functions.append(
                f"CALLED {kind} {name}(const u64* in, int t, {self.types[0]}* local, {values}) {{ {body} }}"
            )
        values = ", ".join(self.expression(kind, 1) for _ in range(3))
        return f"hash ^= bits((({self.condition(1)}) ? {names[0]} : {names[-1]})(in, t, local, {values}));"

    def branch(self, depth):
        return f"if ({self.condition(2)}) {{ {self.block(depth)} }} else {{ {self.block(depth)} }}"

    def switch(self, depth):
        cases = " ".join(f"case {number}: {{ {self.block(0)} }} {'break;' * (number != 1)}" for number in range(3))
        return f"switch ({self.expression('u32', 1)} % 4) {{ {cases} }}"

    def loop(self, depth):
        self.loops += 1
        counter = f"n{self.loops}"
        leave = f"if ({self.condition(1)}) {self.rng.choice(['break', 'continue'])};"
        start = f"u32 {counter} = {self.expression('u32', 1)} % 4"
        return f"for ({start}; {counter} > 0; --{counter}) {{ {self.block(depth)} {leave} {self.block(0)} }}"

    def statement(self, depth):
        was_uniform, self.uniform = self.uniform, self.uniform or self.rng.random() < 0.25
        if depth and self.rng.random() < 0.3:
            text = self.rng.choice([self.branch, self.branch, self.loop, self.loop, self.switch])(depth - 1)
        else:
            text = self.rng.choices([self.assignment, self.packed, self.array, self.call], [10, 2, 1, 0.7])[0]()
        self.uniform = was_uniform
        return text

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.rng.randint(1, 2)))

    def kernel(self):
        start, names = [], []
        for kind in self.types:
            for letter in "abu":
                self.uniform = letter == "u"
                start.append(f"{kind} {kind}_{letter} = {self.input(kind)};")
                names.append(f"{kind}_{letter}")
        self.uniform = False
        start.append(f"{self.types[0]} local[8] = {{{', '.join(self.input(self.types[0]) for _ in range(8))}}};")
        body = [self.statement(2) for _ in range(8)]
        table = ", ".join(str(self.rng.getrandbits(31)) for _ in range(8))
        results = [*names, "local[t % 8]", "hash"]
        return "\n".join(
            [
                f"CONSTANT u32 {self.name}_table[8] = {{{table}}};",
                *self.functions,
                f"INLINE void {self.name}_lane(const u64* __restrict in, u64* __restrict out, int t) {{",
                "u64 hash = 0;",
                *start,
                *body,
                *[f"out[{number * LANES} + t] = bits({name});" for number, name in enumerate(results)],
                f"}}\nKERNEL({self.name})\n",
            ]
        )


def _library_type(kind):
    return "f64" if kind == "f64" else "f32"


def _forms_of(kind):
    if kind in FLOATS:
        text = FLOAT_FORMS + FUSED_FORMS * (kind != "bf16")
        text = text.replace("@ * @", "hidden(f32(@) * f32(@))") if kind == "bf16" else text
        text = text.replace("(@, tidy(@))", "(hidden(f32(@)), hidden(f32(tidy(@))))") if kind == "f16" else text
        words = {"?(": "(" if kind == "f64" else "f(", "F": _library_type(kind), "T": kind}
    else:
        text, width, is_signed = INTEGER_FORMS, int(kind[1:]), kind[0] == "i"
        words = {"LOW": f"T({is_signed << width - 1}ull)", "HIGH": f"T({2 ** (width - is_signed) - 1}ull)"}
        words |= {"T": kind, "U": f"u{width}", "W": f"u{max(width, 32)}", "N": str(width - 1)}
    for word, meaning in words.items():
        text = text.replace(word, meaning)
    return _forms(text)


def kernel_source(seed):
    rng = random.Random(seed)
    return _Writer(f"k{seed}", rng, rng.sample(TYPES, rng.randint(2, 5))).kernel()


def inputs(seed):
    """For each type: small values, any bits at all, and the edges of its range. No NaN is signalling."""
    rng, size = np.random.default_rng(seed), ROWS * LANES
    rows = []
    for kind in TYPES:
        dtype = np.dtype(FLOATS.get(kind) or f"{kind[0]}{int(kind[1:]) // 8}")
        if kind in FLOATS:
            limits = ml_dtypes.finfo(dtype)
            edges = [
                0.0,
                -0.0,
                np.inf,
                -np.inf,
                np.nan,
                limits.max,
                limits.tiny,
                limits.smallest_subnormal,
                1,
                -0.5,
            ]
            small = rng.normal(0, 10, size)
        else:
            edges, small = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], rng.integers(-9, 70, size)
        choices = [small.astype(dtype), np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)]
        choices.append(np.array(edges, dtype)[rng.integers(len(edges), size=size)])
        values = np.stack(choices)[rng.choice(3, size, p=[0.5, 0.4, 0.1]), np.arange(size)]
        if kind in FLOATS:
            with np.errstate(invalid="ignore"):
                values[np.isnan(values)] = np.nan
        rows.append(values.view(f"u{dtype.itemsize}").astype(np.uint64))
    return np.concatenate(rows)


def on_host(source, seeds):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.so")
        flags = ["-std=c++17", "-O0", "-ffp-contract=off", "-fwrapv", "-w", "-shared", "-fPIC"]
        subprocess.run(["c++", *flags, "-x", "c++", "-", "-o", path], input=source.encode(), check=True)
        library = ctypes.CDLL(str(path))
    for seed in seeds:
        given, outputs = inputs(seed), np.zeros((OUTPUTS, LANES), np.uint64)
        library[f"k{seed}"](given.ctypes.data_as(ctypes.c_void_p), outputs.ctypes.data_as(ctypes.c_void_p))
        yield given, outputs


class _Batch(harness.ListedProgram):
    """Its kernels share one record of all the code, since each would otherwise repeat every function they call."""

    def code_record(self, name):
        return self._shared_record

    @functools.cached_property
    def _shared_record(self):
        return code_record(range(0), 0, list(self.instructions.values()))


def compare(seeds, version, level):
    """The simulator's result for each seed's kernel, judged against the host's. All share one compilation."""
    source = PRELUDE + "".join(map(kernel_source, seeds))
    data = harness.artifact(source, f"-O{level}", "-ffp-contract=off", "-fwrapv", "-w", version=version)
    program = _Batch(read_code_object(data, "batch"), disassemble(data, "gfx1250", harness.llvm(version).objdump))
    results = {}
    for seed, (given, expected) in zip(seeds, on_host(source, seeds), strict=True):
        args = [given, harness.Out(expected, np.zeros_like(expected))]
        results[seed] = attempt(program, harness.workload(program, f"k{seed}", args, block=LANES), seed, 120)
    return results, program
