"""`-k EXPR`: parts of case ids, joined by `and`, `or`, `not` and parentheses."""

import re
from collections.abc import Callable, Collection

from regress.errors import InputError

Matcher = Callable[[str], bool]

_TOKEN = re.compile(r'("[^"]*"|[()]|(?<![^\s()])(?:and|or|not)(?![^\s()]))')


def selected(expression: str | None, ids: Collection[str]) -> set[str]:
    """A whole id picks that case alone, whatever characters it holds."""
    if expression is None or not expression.strip():
        return set(ids)
    if expression in ids:
        return {expression}
    try:
        return set(filter(_Parser(expression).whole(), ids))
    except RecursionError as error:
        raise InputError("-k: the expression is nested too deeply") from error


def _term(text: str) -> Matcher:
    pattern = re.escape(text)
    if re.fullmatch(r"\w+=[^,\]]+", text):
        pattern = rf"(?<!\w){pattern}(?![\w.])"  # `size=1` is not `size=16`, nor `batch_size=1`.
    search = re.compile(pattern, re.IGNORECASE).search
    return lambda case_id: search(case_id) is not None


class _Parser:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        self.tokens = [token.strip() for token in _TOKEN.split(expression) if token.strip()]

    def whole(self) -> Matcher:
        matcher = self.either()
        if self.tokens:
            raise self.fault(f"{self.tokens[0]!r} is out of place")
        return matcher

    def either(self) -> Matcher:
        choices = [self.both()]
        while self.take("or"):
            choices.append(self.both())
        return lambda case_id: any(choice(case_id) for choice in choices)

    def both(self) -> Matcher:
        parts = [self.single()]
        while self.take("and"):
            parts.append(self.single())
        return lambda case_id: all(part(case_id) for part in parts)

    def single(self) -> Matcher:
        if self.take("not"):
            negated = self.single()
            return lambda case_id: not negated(case_id)
        if self.take("("):
            inner = self.either()
            if not self.take(")"):
                raise self.fault("a ')' is missing")
            return inner
        if not self.tokens or self.tokens[0] in ("and", "or", ")"):
            raise self.fault("a part of an id is missing")
        return _term(self.tokens.pop(0).strip('"'))

    def take(self, token: str) -> bool:
        return self.tokens[:1] == [token] and bool(self.tokens.pop(0))

    def fault(self, fault: str) -> InputError:
        return InputError(f"-k {self.expression!r}: {fault}; write it like 'pipeline and not drain=1'")
