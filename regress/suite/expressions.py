"""Evaluates one `{{ ... }}` expression in Jinja's sandbox, and refuses a step that would build a huge value."""

import functools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jinja2 import StrictUndefined, Undefined
from jinja2.sandbox import SandboxedEnvironment

MAX_SOURCE_CHARACTERS = 5_000
MAX_VALUE_SIZE = 100_000  # In characters, list items or the bits of an integer.
_MAX_CALL_SIZE = 100 * MAX_VALUE_SIZE  # The worst case of a call that is allowed to run, and is measured afterwards.
# The integer arguments of these are plain values. Those of any other filter or method may be a width or a count.
_TAKE_PLAIN_INTEGERS = {"default", "d", "int", "float", "get", "index", "count", "select", "reject", "sum"}
_FORMAT_FIELD = re.compile(r"%(?:\([^()]*\))?[-#0-9 +.*]*|\{[^{}]*(?:\{|\})")


def evaluate(source: str, params: Mapping[str, Any]) -> Any:
    return _as_toml(_checked(_compile(source)(params)))


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> Any:
    if len(source) > MAX_SOURCE_CHARACTERS:
        raise OverflowError(f"the expression is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters")
    return _SANDBOX.compile_expression(source, undefined_to_none=False)


def _as_toml(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_toml(item) for item in value]
    if isinstance(value, dict):
        return {_as_toml(key): _as_toml(item) for key, item in value.items()}
    if not isinstance(value, str | int | float):
        raise TypeError(f"it gives {value}, which is not a TOML value")  # Printing an undefined name raises.
    str(value).encode()  # Refuses half a Unicode character, and an integer with too many digits to print.
    return value


def _size(value: Any) -> int:
    """Counts nested values too, but stops soon after the limit."""
    if isinstance(value, str | bytes):
        return max(1, len(value))
    if isinstance(value, int):
        return max(1, value.bit_length() // 64 * 64)  # A machine integer counts as one item.
    if isinstance(value, Undefined) or not isinstance(value, Iterable):
        return 1
    total = 0
    for item in value.items() if isinstance(value, Mapping) else value:
        total += _size(item)
        if total > MAX_VALUE_SIZE:
            break
    return max(1, total)


def _check_size(size: float, limit: int = MAX_VALUE_SIZE) -> None:
    if size > limit:
        raise OverflowError(f"the result would be longer than the limit of {MAX_VALUE_SIZE:,}")


def _checked(value: Any) -> Any:
    if isinstance(value, Iterator):
        value = list(value)
    _check_size(_size(value))
    return value


def _check_call(name: str, subject: Any, arguments: Iterable[Any]) -> None:
    """At worst, a call repeats each of its arguments for every item of its subject, as `replace` and `indent` do."""
    size, integers_are_widths = _size(subject), name not in _TAKE_PLAIN_INTEGERS
    if name in ("format", "format_map"):
        fields = "".join(_FORMAT_FIELD.findall(str(subject)))
        _check_size(sum(map(int, re.findall(r"\d+", fields))))
        integers_are_widths = re.search(r"\*|\{[^{}]*\{", fields) is not None
    for argument in arguments:
        _check_size(size * _size(argument), _MAX_CALL_SIZE)
        items = argument.values() if isinstance(argument, Mapping) else [argument]
        for width in (abs(item) for item in items if integers_are_widths and isinstance(item, int)):
            _check_size(width)
            _check_size(size * width, _MAX_CALL_SIZE)


def _multiply(left: Any, right: Any) -> Any:
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, str | bytes | list | tuple) and isinstance(times, int):
            _check_size(_size(sequence) * times)
    return _checked(left * right)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int):
        _check_size(base.bit_length() * exponent)
    return base**exponent


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str | bytes):
        _check_call("format", left, right if isinstance(right, tuple) else [right])
    return _checked(operator.mod(left, right))


def _limited_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    subject = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja passes its own context to some filters first.

    @functools.wraps(function)
    def limited(*args: Any, **kwargs: Any) -> Any:
        _check_call(name, args[subject], [*args[subject + 1 :], *kwargs.values()])
        return _checked(function(*args, **kwargs))

    return limited


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=StrictUndefined)
        self.binop_table = {"*": _multiply, "**": _power, "%": _modulo}
        self.filters = {name: _limited_filter(name, function) for name, function in self.filters.items()}

    def make_globals(self, d: Any) -> dict[str, Any]:
        return {}  # Jinja's own is a ChainMap, which is slow to copy for each evaluation.

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, Undefined):
            method = getattr(function, "__wrapped__", function)  # The sandbox wraps str.format.
            _check_call(getattr(method, "__name__", ""), getattr(method, "__self__", None), [*args, *kwargs.values()])
        return _checked(super().call(context, function, *args, **kwargs))


_SANDBOX = _Sandbox()
