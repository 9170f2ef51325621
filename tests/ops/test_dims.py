import operator
import random

from opscope_engine.ops import dims


def test_nested_floor_divisions_become_one():
    assert dims.floor_divide(dims.floor_divide("height", 2), 4) == "height//8"
    assert dims.ceil_divide(dims.ceil_divide("width", 2), 2) == "(width+3)//4"


def test_a_product_divides_exactly_by_one_of_its_factors():
    count = dims.product([6, "batch", dims.add("length", 1)])
    assert dims.floor_divide(count, dims.multiply(2, dims.add("length", 1))) == "3*batch"


def test_a_symbol_that_looks_like_a_formula_stays_one_symbol():
    doubled = dims.multiply("a + 1", 2)
    assert (doubled, dims.evaluate(doubled, {"a + 1": 5, "a": 100})) == ("2*(a + 1)", 10)


def test_an_overlong_formula_becomes_unknown():
    assert dims.total(f"symbol{index}" for index in range(100)) is None


def test_random_formulas_evaluate_as_integers_do():
    chance = random.Random(0)
    pairs = [(dims.add, operator.add), (dims.subtract, operator.sub), (dims.multiply, operator.mul)]
    pairs += [(dims.floor_divide, operator.floordiv)] * 2 + [(dims.minimum, min), (dims.maximum, max)]
    for _ in range(1000):
        symbols = {"h": chance.randint(1, 40), "w": chance.randint(1, 40)}
        pool = [*symbols.items(), *((number, number) for number in (1, 2, 3, 4, -2))]
        formula, number = pool[0]
        for symbolic, numeric in chance.choices(pairs, k=5):
            other, value = chance.choice(pool)
            formula, number = symbolic(formula, other), numeric(number, value)
            assert formula is None or dims.evaluate(formula, symbols) == number, formula
            if number:
                pool.append((formula, number))
