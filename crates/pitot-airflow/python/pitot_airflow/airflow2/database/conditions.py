"""Reads the conditions of SQLAlchemy's statements."""

import enum
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.sql import elements, operators, selectable

# A column of one use of a table.
Place = tuple[Any, str]
# Returns the place that an expression is, or None if it is no plain column.
Locate = Callable[[Any], Place | None]
TICK = timedelta(microseconds=1)


class Binds:
    """The parameters of one execution. A compiled statement is reused, and holds only those of its first."""

    def __init__(self, context: Any, parameters: dict[str, Any]) -> None:
        self.names = context.compiled.bind_names
        self.parts_of_lists = context._expanded_parameters
        self.parameters = parameters

    def values(self, element: Any) -> list[Any] | None:
        """Returns a parameter's value, or its values if it is a list. Any other expression gives None."""
        element = unwrapped(element)
        if not isinstance(element, elements.BindParameter) or element not in self.names:
            return None
        names = self.parts_of_lists.get(self.names[element], [self.names[element]])
        if not all(name in self.parameters for name in names):
            return None
        values = [self.parameters[name] for name in names]
        return [value.value if isinstance(value, enum.Enum) else value for value in values]


def unwrapped(element: Any) -> Any:
    """Drops the brackets around an expression, and the comparison with true that SQLite needs."""
    while isinstance(element, (elements.Grouping, selectable.FromGrouping)) or (
        isinstance(element, elements.AsBoolean) and element.operator is operators.is_true
    ):
        element = element.element
    return element


def is_list_of(condition: Any, operator: Any) -> bool:
    return isinstance(condition, elements.BooleanClauseList) and condition.operator is operator


def conjuncts(conditions: Iterable[Any]) -> Iterator[Any]:
    """Yields the conditions that must all hold."""
    for condition in map(unwrapped, conditions):
        if is_list_of(condition, operators.and_):
            yield from conjuncts(condition.clauses)
        else:
            yield condition


def exists_in(condition: Any) -> Any:
    """Returns the SELECT of an EXISTS, or None for any other condition."""
    return unwrapped(condition.element) if isinstance(condition, selectable.Exists) else None


def pair_of_columns(condition: Any, locate: Locate) -> tuple[Place, Place] | None:
    """Returns the two columns that a condition has equal."""
    if not isinstance(condition, elements.BinaryExpression) or condition.operator is not operators.eq:
        return None
    left = locate(condition.left)
    right = locate(condition.right)
    return (left, right) if left and right else None


def value_sets(condition: Any, locate: Locate, binds: Binds) -> dict[Place, set[Any]]:
    """Returns the columns that a condition limits to some values, with those values."""
    condition = unwrapped(condition)
    if is_list_of(condition, operators.and_):
        return {
            place: values for part in condition.clauses for place, values in value_sets(part, locate, binds).items()
        }
    if is_list_of(condition, operators.or_) and condition.clauses:
        branches = [value_sets(part, locate, binds) for part in condition.clauses]
        shared = [place for place in branches[0] if all(place in branch for branch in branches)]
        return {place: {value for branch in branches for value in branch[place]} for place in shared}
    if isinstance(condition, elements.BinaryExpression) and condition.operator in (operators.eq, operators.in_op):
        for column, parameter in ((condition.left, condition.right), (condition.right, condition.left)):
            place = locate(column)
            values = binds.values(parameter)
            if place and values is not None and all(has_type_of(column, value) for value in values):
                return {place: set(values) - {None}}
    return {}


def has_type_of(column: Any, value: Any) -> bool:
    """A database may find the text '1' equal to the number 1, and a set in Python does not."""
    is_number_column = unwrapped(column).type._type_affinity.__name__ in ("Integer", "Numeric", "Boolean")
    return value is None or (isinstance(value, Hashable) and isinstance(value, (int, float)) == is_number_column)


def bounds(condition: Any, locate: Locate, binds: Binds) -> Iterator[tuple[Place, datetime | None, datetime | None]]:
    """Yields the column that a condition compares with times, and the earliest and latest time that it allows."""
    if not isinstance(condition, elements.BinaryExpression) or not (place := locate(condition.left)):
        return
    is_between = condition.operator is operators.between_op and not condition.modifiers.get("symmetric")
    parameters = condition.right.clauses if is_between else [condition.right]
    times = [value for parameter in parameters for value in binds.values(parameter) or [None]]
    if not all(isinstance(time, datetime) for time in times):
        return
    first: Any = times[0]
    if is_between:
        yield place, first, times[1]
    elif condition.operator in (operators.gt, operators.ge):
        yield place, first, None
    elif condition.operator in (operators.lt, operators.le):
        yield place, None, first - TICK if condition.operator is operators.lt else first
