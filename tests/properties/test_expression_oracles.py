"""Each strategy gives a text with as few brackets as it can, beside the value that Python has worked out for it."""

import operator
from fractions import Fraction
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties.effort import examples

from wakeful.errors import ExpressionError
from wakeful.expressions import MISSING, Dialect, Expression, evaluate
from wakeful.values import encode_value

VARIABLES = {"n": 7, "order": {"total": -3}, "items": [10, 20], "yes": True}
CHOICE, OR, AND, EQUALITY, ORDER, SUM, PRODUCT, UNARY, ATOM = range(9)


class Term(NamedTuple):
    text: str
    value: object
    binding: int = ATOM

    def within(self, binding):
        return self.text if self.binding >= binding else f"({self.text})"


def value_of(text, dialect):
    written = text if dialect is Dialect.FEEL else f"${{{text}}}"
    return evaluate(Expression(written, dialect), lambda name: VARIABLES.get(name, MISSING))


def binary(operands, operators, *, chains=True):
    def join(left, sign, right):
        binding, function = operators[sign]
        text = f"{left.within(binding if chains else SUM)} {sign} {right.within(binding + 1 if chains else SUM)}"
        return Term(text, function(left.value, right.value), binding)

    return st.builds(join, operands, st.sampled_from(list(operators)), operands)


def arithmetic(leaves):
    operators = {"+": (SUM, operator.add), "-": (SUM, operator.sub), "*": (PRODUCT, operator.mul)}

    def negated(term):
        return Term(f"-{term.within(ATOM)}", -term.value, UNARY)

    named = st.sampled_from([Term("n", 7), Term("order.total", -3)])
    return st.recursive(leaves | named, lambda inner: binary(inner, operators) | inner.map(negated), max_leaves=6)


def comparisons(numbers, signs):
    return binary(numbers, {sign: (ORDER, getattr(operator, name)) for sign, name in signs.items()}, chains=False)


def choices(template, conditions, numbers):
    def choose(condition, first, second):
        text = template.format(*(term.within(OR) for term in (condition, first, second)))
        return Term(text, first.value if condition.value else second.value, CHOICE)

    return st.builds(choose, conditions, numbers, numbers)


SIGNS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "!=": "ne"}
TRUTHS = st.sampled_from([Term("true", True), Term("false", False), Term("yes", True)])
INTEGERS = st.integers(0, 99).map(lambda n: Term(str(n), n))

EL_NUMBERS = arithmetic(INTEGERS | st.just(Term("items[1]", 20)))
EL_LOGIC = {"&&": (AND, operator.and_), "and": (AND, operator.and_), "||": (OR, operator.or_), "or": (OR, operator.or_)}
EL_CONDITIONS = st.recursive(
    TRUTHS | comparisons(EL_NUMBERS, SIGNS | {"==": "eq"} | {word: word for word in SIGNS.values()}),
    lambda inner: (
        binary(inner, EL_LOGIC) | inner.map(lambda term: Term(f"!{term.within(UNARY)}", not term.value, UNARY))
    ),
    max_leaves=5,
)


@examples(30)
@given(EL_NUMBERS | EL_CONDITIONS | choices("{} ? {} : {}", EL_CONDITIONS, EL_NUMBERS))
def test_el_agrees_with_python(term):
    for dialect in (Dialect.EL, Dialect.STRICT_EL):
        assert repr(value_of(term.text, dialect)) == repr(term.value)


# With three values, `and` is the lesser and `or` the greater.
RANK = [False, None, True].index
FEEL_LOGIC = {"and": (AND, lambda *both: min(both, key=RANK)), "or": (OR, lambda *both: max(both, key=RANK))}
TENTHS = st.integers(0, 99).map(lambda n: Term(f"{n // 10}.{n % 10}", Fraction(n, 10)))
FEEL_NUMBERS = arithmetic(INTEGERS | TENTHS | st.just(Term("items[1]", 10)))
FEEL_CONDITIONS = st.recursive(
    TRUTHS | st.just(Term("unset", None)) | comparisons(FEEL_NUMBERS, SIGNS | {"=": "eq"}),
    lambda inner: (
        binary(inner, FEEL_LOGIC)
        | inner.map(lambda term: Term(f"not({term.text})", None if term.value is None else not term.value))
    ),
    max_leaves=5,
)


@examples(30)
@given(FEEL_NUMBERS | FEEL_CONDITIONS | choices("if {} then {} else {}", FEEL_CONDITIONS, FEEL_NUMBERS))
def test_feel_agrees_with_exact_fractions_and_three_valued_logic(term):
    expected = term.value
    if isinstance(expected, Fraction):
        expected = int(expected) if expected.denominator == 1 else float(expected)
    assert repr(value_of(term.text, Dialect.FEEL)) == repr(expected)


WORDS = """n order items yes . , : ? ( ) [ ] { } ${ #{ ' " \\ ` @ + - * / ** % ! = == < .. 0 1 1e999 9e-999 .5 ٣ ² null
empty not and or if then else for in return some satisfies function between instance of number size() "P1D" 'a' //"""
SOUP = st.lists(st.sampled_from([*WORDS.split(), " ", "\n", "\0"]), max_size=10)


@pytest.mark.parametrize("dialect", [Dialect.STRICT_EL, Dialect.FEEL])
@examples(30)
@given(st.text() | SOUP.map(" ".join) | SOUP.map("".join))
def test_any_text_gives_a_value_or_a_refusal(dialect, text):
    try:
        value = value_of(text, dialect)
    except ExpressionError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert encode_value(value)


@pytest.mark.parametrize("dialect", [Dialect.STRICT_EL, Dialect.FEEL])
@pytest.mark.parametrize("piece", ["(", "[", "-", "not(", "n.", "1+", "9", "items[", "'", "{a:"])
def test_a_long_run_of_one_piece_is_refused_and_overflows_no_stack(dialect, piece):
    with pytest.raises(ExpressionError):
        value_of(piece * 1_501, dialect)
