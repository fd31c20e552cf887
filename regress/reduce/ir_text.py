"""What a reduction needs to know of LLVM IR, read from the text that LLVM itself prints."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BODY = re.compile(r"^define .*?\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_INSTRUCTION = re.compile(r"^  [^\s\];]", re.MULTILINE)
_NOISE = re.compile(
    r"^(?:; ModuleID|; Function Attrs|source_filename|target datalayout|[; ]*uselistorder).*\n| +; preds = .*$",
    re.MULTILINE,
)
_INTRINSIC = re.compile(r"^declare .*(@llvm\.[\w.]+\().*\n", re.MULTILINE)
_INTRINSIC_ATTRIBUTE = re.compile(
    r" (?:#\d+|(?:immarg|noundef|nofree|noalias|nocapture|readonly|writeonly)\b|(?:captures|range)\(.*?\))"
)
_BARRIER = re.compile(r"call .*@(llvm\.amdgcn\.s\.(?:cluster\.)?barrier[\w.]*)\(")
_ORDERING = re.compile(r"^  (fence [^,]*)|call .*@(llvm\.amdgcn\.s\.wait[\w.]*\(.*?\))|asm .*?\"(s_wait[^\"]*)\"")
_MEMORY_OR_BLOCK = re.compile(r"^\S|^  (?:%\S+ = )?(?:load|store|atomicrmw|cmpxchg)\b|call .*\(.*\bptr\b")
# The vector that `insertelement` starts from, and the operands and lanes that a shuffle ignores, are rightly poison.
_HARMLESS_POISON = re.compile(r"(?:insertelement <[^>]*>|insertvalue .*?) (?:poison|undef)|shufflevector .*")
_UNDEFINED = re.compile(r"\b(?:poison|undef|unreachable)\b|= [su](?:div|rem) .*, (?:0|zeroinitializer)$", re.MULTILINE)
_FAST_MATH = re.compile(r' (?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn)(?= )| "[\w-]+-fp-math"="true"')
_STORE = re.compile(
    r"^  store (?:volatile )?(?P<type>(?:<(?P<count>\d+) x )?(?P<element>i\d+|half|bfloat|float|double)>?) "
    r"(?P<value>%[\w.]+), (?P<place>ptr .*, align \d+).*",
    re.MULTILINE,
)
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_TRAP_IF = """
define internal void @regress.trap_if(i1 %condition) {
  br i1 %condition, label %trap, label %end
trap:
  call void @llvm.trap()
  ret void
end:
  ret void
}
"""


class Barrier(NamedTuple):
    """A barrier, with the fences and waits that stand between it and the memory accesses around it."""

    name: str
    before: frozenset[str]
    after: frozenset[str]

    def orders_as_much_as(self, other: "Barrier") -> bool:
        return self.name == other.name and self.before >= other.before and self.after >= other.after

    @property
    def releases(self) -> bool:
        return any(re.match(r"fence .*(release|acq_rel|seq_cst)", each) for each in self.before)


def instruction_count(ir: str) -> int:
    return sum(len(_INSTRUCTION.findall(body)) for body in _BODY.findall(ir))


def size_of(ir: str) -> tuple[int, int]:
    return instruction_count(ir), len(ir)


def tidied(ir: str) -> str:
    """Without what a parser fills in again. Another release of LLVM may have another data layout and attributes."""
    ir = _INTRINSIC.sub(
        lambda line: _INTRINSIC_ATTRIBUTE.sub("", line[0]) if ir.count(line[1]) > 1 else "", _NOISE.sub("", ir)
    )
    ir = re.sub(
        r"^attributes (#\d+) = .*\n",
        lambda group: group[0] if len(re.findall(rf"{group[1]}\b", ir)) > 1 else "",
        ir,
        flags=re.MULTILINE,
    )
    return re.sub(r"\n{3,}", "\n\n", ir).replace("\n\n}", "\n}").strip() + "\n"


def undefined_values(ir: str) -> int:
    return sum(len(_UNDEFINED.findall(_HARMLESS_POISON.sub("", body))) for body in _BODY.findall(ir))


def null_pointers(ir: str) -> int:
    return len(re.findall(r"[ (]null\b", "".join(_BODY.findall(ir))))


def without_fast_math(ir: str) -> str:
    """Without the flags and intrinsics that leave the compiler a choice of how to round."""
    lines = _FAST_MATH.sub("", ir).replace("@llvm.fmuladd.", "@llvm.fma.").splitlines(keepends=True)
    return "".join(line for at, line in enumerate(lines) if not (line.startswith("declare") and line in lines[:at]))


def with_checked_stores(ir: str) -> str:
    """Each lane reads back what it stored, and traps if another lane has put a different value there."""

    def checked(store: re.Match[str]) -> str:
        bits = int(store["count"] or 1) * (_FLOAT_BITS.get(store["element"]) or int(store["element"][1:]))
        name, type_ = f"%regress.{store.start()}", store["type"]
        return (
            f"{store[0]}\n"
            f"  {name}.read = load volatile {type_}, {store['place']}\n"
            f"  {name}.found = bitcast {type_} {name}.read to i{bits}\n"
            f"  {name}.stored = bitcast {type_} {store['value']} to i{bits}\n"
            f"  {name}.lost = icmp ne i{bits} {name}.found, {name}.stored\n"
            f"  call void @regress.trap_if(i1 {name}.lost)"
        )

    return _STORE.sub(checked, ir) + _TRAP_IF + ("" if "@llvm.trap(" in ir else "declare void @llvm.trap()\n")


def barriers_in(ir: str) -> list[Barrier]:
    lines = ir.splitlines()
    return [
        Barrier(found[1], frozenset(_orderings(lines[:index][::-1])), frozenset(_orderings(lines[index + 1 :])))
        for index, line in enumerate(lines)
        if (found := _BARRIER.search(line))
    ]


def _orderings(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if found := _ORDERING.search(line):
            yield found[1] or found[2] or found[3]
        elif _MEMORY_OR_BLOCK.search(line) or _BARRIER.search(line):
            return
