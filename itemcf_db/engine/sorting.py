"""The in-place sort of the kernels. Unlike Numba's own, it allocates nothing, and so needs no reference counting."""

from typing import Any, NamedTuple

from numpy import uint64

from itemcf_db.engine.csr import Array
from itemcf_db.engine.jit import jit_helper

MAX_SMALL_SORT_SIZE = uint64(32)


class SortKeys(NamedTuple):
    """The keys of an indirect sort. Both descend, and a tie goes to the lower index."""

    primary: Array
    secondary: Array


@jit_helper
def shell_sort(values: Array, size: Any, keys: SortKeys | None) -> None:
    """Sort `values[:size]` in descending order. With `keys`, the values are indices, which are sorted by their keys.

    Numba removes the test of `keys` at compile time.
    """
    gap: Any = uint64(1)
    while gap * uint64(9) < size:
        gap = gap * uint64(3) + uint64(1)
    while gap:
        for start in range(gap, size):
            value = values[start]
            position = start
            while position >= gap:
                previous = values[position - gap]
                if keys is None:
                    is_in_order = previous >= value
                else:
                    previous_key = keys.primary[previous], keys.secondary[previous], -previous
                    is_in_order = previous_key > (keys.primary[value], keys.secondary[value], -value)
                if is_in_order:
                    break
                values[position] = previous
                position -= gap
            values[position] = value
        gap //= uint64(3)


@jit_helper
def sort_descending(values: Array, size: Any) -> None:
    """Sort the distinct uint64 `values[:size]`. The array needs at least 2 * MAX_SMALL_SORT_SIZE elements."""
    if size > MAX_SMALL_SORT_SIZE:
        shell_sort(values, size, None)
        return
    # A value's position is the number of larger values. Counting them in a zero-padded copy needs no branch.
    copy_start = MAX_SMALL_SORT_SIZE
    for index in range(size):
        values[copy_start + index] = values[index]
    for index in range(size, MAX_SMALL_SORT_SIZE):
        values[copy_start + index] = 0
    for index in range(size):
        value = values[copy_start + index]
        larger_count = uint64(0)
        for other_index in range(copy_start, copy_start + MAX_SMALL_SORT_SIZE):
            larger_count += uint64(values[other_index] > value)
        values[larger_count] = value
