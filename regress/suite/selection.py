"""`-k EXPR`: parts of case ids, joined by `and`, `or`, `not` and parentheses."""

import re
from collections.abc import Callable, Collection

from regress.errors import InputError

Matcher = Callable[[str], bool]

_TOKEN = re.compile(r'("[^"]*"|[()]|(?<![^\s()])(?:and|or|not)(?![^\s()]))')


def selected(expression: str | None, ids: Collection[str]) -> set[str]:
    """An expression that is exactly a case's id selects only that case, whatever characters it holds."""
    if expression is None or not expression.strip():
        return set(ids)
    if expression in ids:
        return {expression}
    try:
        return set(filter(_Parser(expression).parse(), ids))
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

    def parse(self) -> Matcher:
        matcher = self.parse_or()
        if self.tokens:
            raise self.error(f"{self.tokens[0]!r} is out of place")
        return matcher

    def parse_or(self) -> Matcher:
        choices = [self.parse_and()]
        while self.take("or"):
            choices.append(self.parse_and())
        return lambda case_id: any(choice(case_id) for choice in choices)

    def parse_and(self) -> Matcher:
        parts = [self.parse_term()]
        while self.take("and"):
            parts.append(self.parse_term())
        return lambda case_id: all(part(case_id) for part in parts)

    def parse_term(self) -> Matcher:
        if self.take("not"):
            negated = self.parse_term()
            return lambda case_id: not negated(case_id)
        if self.take("("):
            inner = self.parse_or()
            if not self.take(")"):
                raise self.error("a ')' is missing")
            return inner
        if not self.tokens or self.tokens[0] in ("and", "or", ")"):
            raise self.error("a part of an id is missing")
        return _term(self.tokens.pop(0).strip('"'))

    def take(self, token: str) -> bool:
        if is_next := self.tokens[:1] == [token]:
            del self.tokens[0]
        return is_next

    def error(self, problem: str) -> InputError:
        return InputError(f"-k {self.expression!r}: {problem}; write it like 'pipeline and not drain=1'")
