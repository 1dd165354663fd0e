"""Evaluates with NumPy the subexpressions that the kernel writer hoisted out of the join's loops."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from itemcf_db.engine.band import Band
from itemcf_db.engine.csr import Array
from itemcf_db.engine.expression import Column, Expression, evaluate_expression, find_columns
from itemcf_db.engine.join_writer import LEVEL_CODE_PREFIX, MAX_LEVEL_COUNT, is_offset_lookup

CHUNK_SIZE = 1 << 18


class HoistedEvaluator:
    """Evaluates expressions over `column_arrays`. Each result has one row per expression."""

    def __init__(self, column_arrays: Mapping[Column, Array]) -> None:
        self._column_arrays = column_arrays
        self._levels: dict[Column, Array] = {}

    def has_few_levels(self, column: Column) -> bool:
        return len(self._get_levels(column)) <= MAX_LEVEL_COUNT

    def evaluate_by_index(self, expressions: list[Expression], order: Array) -> Array:
        """Evaluate `expressions` for the rows, columns or keys whose indices are in `order`."""
        result = np.empty((len(expressions), len(order)))
        for index, expression in enumerate(expressions):
            result[index] = evaluate_expression(expression, self._column_arrays.__getitem__)[order]
        return result

    def evaluate_by_entry(self, expressions: list[Expression], members: Array, keys: Array) -> Array:
        """Evaluate `expressions` for each entry. The result is float32 if that is exact, to halve memory traffic."""
        result: Array = np.empty((len(expressions), len(keys)), np.float32)
        for start in range(0, len(keys), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            read_column = partial(self._read_chunk, members, keys, chunk)
            for index, expression in enumerate(expressions):
                values = evaluate_expression(expression, read_column)
                with np.errstate(all="ignore"):
                    if result.dtype == np.float32 and not np.array_equal(values, values.astype(np.float32)):
                        result = result.astype(np.float64)
                result[index, chunk] = values
        return result

    def evaluate_lookup_tables(self, expressions: list[Expression], band: Band | None) -> Array:
        """Evaluate `expressions` for each combination of a left and a right level, or for each offset within `band`."""
        result = np.zeros((len(expressions), MAX_LEVEL_COUNT, MAX_LEVEL_COUNT))
        for index, expression in enumerate(expressions):
            if band and is_offset_lookup(band, expression):
                levels = {band.left: np.zeros(1), band.right: np.arange(-band.reach, band.reach + 1)}
            else:
                levels = {column: self._get_levels(column) for column in find_columns(expression)}
            axes = {column: axis[:, None] if column.side == "left" else axis for column, axis in levels.items()}
            table = evaluate_expression(expression, axes.__getitem__)
            left_level_count, right_level_count = table.shape
            result[index, :left_level_count, :right_level_count] = table
        return result

    def _read_chunk(self, members: Array, keys: Array, chunk: slice, column: Column) -> Array:
        if column.name.startswith(LEVEL_CODE_PREFIX):
            encoded_column = Column(column.side, column.name.removeprefix(LEVEL_CODE_PREFIX))
            return np.searchsorted(self._get_levels(encoded_column), self._column_arrays[encoded_column][chunk])
        array = self._column_arrays[column]
        if column.side == "key":
            return array.take(keys[chunk])
        if column.side == "col":
            return array.take(members[chunk])
        return array[chunk]

    def _get_levels(self, column: Column) -> Array:
        """Return the sorted distinct values of `column`."""
        if column not in self._levels:
            self._levels[column] = np.unique(self._column_arrays[column])
        return self._levels[column]
