"""Arithmetic on sizes that may be symbolic.

A derived size is a polynomial with integer coefficients. Its factors are symbols, floor divisions, minima and maxima.
Its text is canonical, so two sizes that were derived alike compare equal as strings. Symbols are taken to be at least
1; a run checks everything again with numbers. `None`, a size that only a run can tell, spreads to every result.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from opscope_engine.tensors import Dim

MAX_LENGTH = 240
"""A formula with a longer text helps no reader, and becomes `None`."""


@dataclass(frozen=True, order=True)
class _Factor:
    operator: str
    """Empty for a symbol, else `//`, `min` or `max`."""
    text: str
    operands: tuple[int | str, ...] = field(default=(), compare=False)


_Terms: TypeAlias = dict[tuple[_Factor, ...], int]
"""The coefficient of each sorted product of factors. The empty product holds the constant."""


class Formula(str):
    """The text of a derived size, which remembers its terms."""

    terms: _Terms


def add(a: Dim, b: Dim) -> Dim:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    terms = dict(_terms(a))
    for factors, coefficient in _terms(b).items():
        terms[factors] = terms.get(factors, 0) + coefficient
    return _dim(terms)


def subtract(a: Dim, b: Dim) -> Dim:
    return add(a, multiply(b, -1))


def multiply(a: Dim, b: Dim) -> Dim:
    if a == 0 or b == 0:
        return 0
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    terms: _Terms = {}
    for left, left_coefficient in _terms(a).items():
        for right, right_coefficient in _terms(b).items():
            factors = tuple(sorted(left + right))
            terms[factors] = terms.get(factors, 0) + left_coefficient * right_coefficient
    return _dim(terms)


def total(sizes: Iterable[Dim]) -> Dim:
    start: Dim = 0
    return reduce(add, sizes, start)


def product(sizes: Iterable[Dim]) -> Dim:
    start: Dim = 1
    return reduce(multiply, sizes, start)


def floor_divide(a: Dim, b: Dim) -> Dim:
    if a is None or b is None or b == 0:
        return None
    if not isinstance(b, int):
        return _divide_by_formula(a, b)
    if isinstance(a, int):
        return a // b
    if b < 0:
        return floor_divide(multiply(a, -1), -b)
    terms = dict(_terms(a))
    carried, constant = divmod(terms.pop((), 0), b)
    whole = _dim({(): carried} | {factors: c // b for factors, c in terms.items() if c % b == 0})
    rest = {factors: c for factors, c in terms.items() if c % b}
    return add(whole, _floor(rest, constant, b)) if rest else whole


def ceil_divide(a: Dim, b: int) -> Dim:
    return floor_divide(add(a, b - 1), b)


def _floor(terms: _Terms, constant: int, divisor: int) -> Dim:
    """`(terms + constant) // divisor`, where the divisor divides no coefficient."""
    common = math.gcd(divisor, *terms.values())
    terms = {factors: c // common for factors, c in terms.items()} | {(): constant // common}
    divisor //= common
    for factors, coefficient in terms.items():
        if coefficient == 1 and len(factors) == 1 and factors[0].operator == "//":
            inner, inner_divisor = factors[0].operands
            if isinstance(inner_divisor, int):
                # (n//e + r)//d = (n + e*r)//(e*d)
                others = _dim({**terms, factors: 0})
                return floor_divide(add(inner, multiply(others, inner_divisor)), inner_divisor * divisor)
    return _compound("//", _dim(terms), divisor)


def _divide_by_formula(a: int | str, b: str) -> Dim:
    """Long division, which succeeds where `b` divides `a` but for a numeric factor."""
    content = math.gcd(*_terms(b).values())
    divisor = floor_divide(b, content)
    assert divisor is not None
    leading, leading_coefficient = _leading_term(divisor)
    quotient: Dim = 0
    rest: Dim = a
    while rest is not None and rest != 0:
        factors, coefficient = _leading_term(rest)
        if Counter(leading) - Counter(factors) or coefficient % leading_coefficient:
            return _compound("//", a, b)
        remaining = tuple(sorted((Counter(factors) - Counter(leading)).elements()))
        step = _dim({remaining: coefficient // leading_coefficient})
        quotient, rest = add(quotient, step), subtract(rest, multiply(step, divisor))
    return None if rest is None else floor_divide(quotient, content)


def _leading_term(size: int | str) -> tuple[tuple[_Factor, ...], int]:
    return max(_terms(size).items(), key=lambda term: (len(term[0]), term[0]))


def minimum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return b
    return a if at_least(b, a) else _compound("min", *sorted((a, b), key=str))


def maximum(a: Dim, b: Dim) -> Dim:
    if at_least(a, b):
        return a
    return b if at_least(b, a) else _compound("max", *sorted((a, b), key=str))


def at_least(a: Dim, b: Dim) -> bool:
    """Whether `a >= b` is certain."""
    if a is None or b is None:
        return False
    return _lowest(subtract(a, b)) >= 0 or a in _operands(b, "min") or b in _operands(a, "max")


def never_one(size: Dim) -> bool:
    """Whether a size certainly cannot be stretched by broadcasting."""
    return size is not None and (at_least(size, 2) or math.gcd(*_terms(size).values()) != 1)


def _operands(size: int | str, operator: str) -> tuple[int | str, ...]:
    """The operands, if the size is nothing but one use of `operator`."""
    factors = next(iter(_terms(size)))
    return factors[0].operands if factors and factors[0].operator == operator and factors[0].text == size else ()


def _lowest(size: Dim) -> float:
    if size is None:
        return -math.inf
    bound: float = 0
    for factors, coefficient in _terms(size).items():
        lows = [_lowest_factor(factor) for factor in factors]
        if factors and (coefficient < 0 or min(lows) < 0):
            return -math.inf
        bound += coefficient * math.prod(lows)
    return bound


def _lowest_factor(factor: _Factor) -> float:
    if not factor.operator:
        return 1
    left, right = factor.operands
    if factor.operator != "//":
        return (min if factor.operator == "min" else max)(_lowest(left), _lowest(right))
    if _lowest(left) < 0:
        return -math.inf
    return _lowest(left) // right if isinstance(right, int) else 0


def evaluate(size: Dim, symbols: Mapping[str, int]) -> Dim:
    """The size with numbers in the place of these symbols."""
    if size is None:
        return None
    return total(
        product([coefficient, *(_evaluate_factor(factor, symbols) for factor in factors)])
        for factors, coefficient in _terms(size).items()
    )


def _evaluate_factor(factor: _Factor, symbols: Mapping[str, int]) -> Dim:
    if not factor.operator:
        return symbols.get(factor.text, factor.text)
    operation = {"//": floor_divide, "min": minimum, "max": maximum}[factor.operator]
    return operation(*(evaluate(operand, symbols) for operand in factor.operands))


def _terms(size: int | str) -> _Terms:
    if isinstance(size, Formula):
        return size.terms
    return {(_Factor("", size),): 1} if isinstance(size, str) else {(): int(size)}


def _compound(operator: str, a: Dim, b: Dim) -> Dim:
    if a is None or b is None:
        return None
    text = f"{_enclosed(str(a))}//{_enclosed(str(b))}" if operator == "//" else f"{operator}({a},{b})"
    return _dim({(_Factor(operator, text, (a, b)),): 1})


def _enclosed(text: str) -> str:
    return text if re.fullmatch(r"[\w.]+", text) else f"({text})"


def _dim(terms: _Terms) -> Dim:
    terms = {factors: coefficient for factors, coefficient in terms.items() if coefficient}
    if not any(terms):
        return terms.get((), 0)
    ordered = sorted(terms.items(), key=lambda term: (term[1] < 0, -len(term[0]), term[0]))
    factors, coefficient = ordered[0]
    if len(terms) == len(factors) == coefficient == 1 and not factors[0].operator:
        return factors[0].text
    formula = Formula("".join(_term_text(*term) for term in ordered).removeprefix("+"))
    formula.terms = terms
    return formula if len(formula) <= MAX_LENGTH else None


def _term_text(factors: tuple[_Factor, ...], coefficient: int) -> str:
    alone = len(factors) == coefficient == 1
    parts = [
        factor.text if factor.operator in ("min", "max") or (alone and factor.operator) else _enclosed(factor.text)
        for factor in factors
    ]
    if abs(coefficient) != 1 or not factors:
        parts.insert(0, str(abs(coefficient)))
    return ("-" if coefficient < 0 else "+") + "*".join(parts)
