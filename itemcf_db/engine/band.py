"""Band joins. If WHERE bounds the distance between two positions, a left entry joins only the right entries near it."""

from typing import NamedTuple

import numpy as np

from itemcf_db.engine.csr import Array
from itemcf_db.engine.expression import Call, Column, Expression, Number, make_call


class Band(NamedTuple):
    """The condition abs(left - right) <= `reach`, on the column `name` of both sides."""

    name: str
    reach: int

    @property
    def left(self) -> Column:
        return Column("left", self.name)

    @property
    def right(self) -> Column:
        return Column("right", self.name)

    def is_function_of_offset(self, expression: Expression) -> bool:
        """Whether `expression` depends on nothing but the difference between the two positions."""
        if not isinstance(expression, Call):
            return isinstance(expression, Number)
        if expression.operator in ("-", "<=") and set(expression.operands) == {self.left, self.right}:
            return True
        return all(map(self.is_function_of_offset, expression.operands))


class BandKeys(NamedTuple):
    """One new key for each original key and position. A left key joins the right keys in [`first_keys`, `end_keys`)."""

    entry_keys: Array
    original_keys: Array
    first_keys: Array
    end_keys: Array


def find_band(where: Expression, position_name: str) -> Band | None:
    """Return the band on the column `position_name` that the conjunction `where` contains, if any."""
    distance = make_call("abs", make_call("-", Column("left", position_name), Column("right", position_name)))
    match where:
        case Call("and", operands):
            return next(filter(None, (find_band(operand, position_name) for operand in operands)), None)
        case Call("<=", (operand, Number(reach))) if operand == distance and 0 <= reach < 2**31:
            return Band(position_name, int(reach))
    return None


def split_keys(keys: Array, key_count: int, positions: Array, reach: int) -> BandKeys:
    """Give each entry a key for its position. The `positions` of a key must be small non-negative integers."""
    positions = positions.astype(np.int64)
    position_counts = np.zeros(key_count, np.int64)
    np.maximum.at(position_counts, keys, positions + 1)
    offsets = np.cumulative_sum(position_counts, include_initial=True)
    original_keys = np.arange(key_count, dtype=np.uint32).repeat(position_counts)
    new_keys = np.arange(offsets[-1])
    return BandKeys(
        entry_keys=(offsets[keys] + positions).astype(np.uint32),
        original_keys=original_keys,
        first_keys=np.maximum(new_keys - reach, offsets[:-1].repeat(position_counts)).astype(np.uint32),
        end_keys=np.minimum(new_keys + reach + 1, offsets[1:].repeat(position_counts)).astype(np.uint32),
    )
