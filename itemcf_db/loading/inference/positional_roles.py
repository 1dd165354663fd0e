"""Infers roles in a source without column names, from each column's position and values.

The order is that of MovieLens: the ids come first. Any other role needs exactly one column with matching values.
"""

import re

from itemcf_db.errors import InputError
from itemcf_db.loading.context import EVENT_KINDS
from itemcf_db.loading.inference.candidates import MIN_ROWS_FOR_UNIQUENESS
from itemcf_db.loading.inference.profiles import TEXT_TYPES, TIME_TYPES, Profiler
from itemcf_db.loading.inference.role_errors import describe_columns, require_single_column
from itemcf_db.options.loading import get_column_option


def select_column_by_position(profiler: Profiler, role: str, unused: list[int], assigned: dict[str, int]) -> int | None:
    """Return the index for `role` among the `unused` columns, or None. `assigned` has the earlier roles."""
    nonempty = _filter_nonempty(profiler, unused)
    after_item = [index for index in nonempty if index > assigned.get("item", 0)]
    match role:
        case "user" | "item" if unused:
            first_index = (nonempty or unused)[0]
            is_log_column = role == "user" or "user" in assigned
            if is_log_column and not _may_be_id(profiler, role, first_index, nonempty, assigned):
                return None
            return first_index
        case "title":
            text_columns = _filter_by_type(profiler, after_item, *TEXT_TYPES)
            if text_columns:
                return _select_title(profiler, text_columns, assigned["item"])
            return next(iter(after_item), None)
        case "category" if len(after_item) == 1:
            return _get_only(_filter_by_type(profiler, after_item, *TEXT_TYPES))
        case "rating":
            return _select_rating(profiler, nonempty)
        case "time":
            return _select_time(profiler, nonempty, assigned)
        case "event":
            return _get_only(_filter_by_type(profiler, nonempty, "event"))
    return None


def find_ambiguous_roles(profiler: Profiler, unused: list[int]) -> list[str]:
    """Return the roles that the `unused` columns of a log may have, or may take from the first two columns."""
    kind = profiler.context.kind
    value_types = [profiler.get_profile(index).value_type for index in _filter_nonempty(profiler, unused)]
    if kind not in EVENT_KINDS or not value_types:
        return []
    has_text = any(value_type in TEXT_TYPES for value_type in value_types)
    first_values = profiler.source.list_preview_values(0)
    first_profile = profiler.get_profile(0)
    is_sequence = len(first_values) >= 5 and first_profile.is_counter and first_profile.is_unique
    has_row_numbers = (_is_row_index(first_values) and 2 in unused) or (is_sequence and kind == "clicks" and has_text)
    has_other_ids = kind == "clicks" and ("code" in value_types or "codes" in value_types)
    if has_row_numbers or has_other_ids or value_types.count("number") > 1:
        return ["user", "item"]
    time_count = sum(value_type in TIME_TYPES for value_type in value_types)
    if time_count > 1 or (kind == "ratings" and len(profiler.source.columns) == 4):
        return ["time"]
    return ["event"] if has_text else []


def _is_row_index(values: list[str]) -> bool:
    """Return whether `values` count up from 0 over at least 2 rows, or from 1 over at least 5."""
    for start, min_length in ((0, 2), (1, 5)):
        if len(values) >= min_length and values == [str(number) for number in range(start, start + len(values))]:
            return True
    return False


def _filter_nonempty(profiler: Profiler, indices: list[int]) -> list[int]:
    return [index for index in indices if profiler.source.list_preview_values(index)]


def _filter_by_type(profiler: Profiler, indices: list[int], *value_types: str) -> list[int]:
    return [index for index in indices if profiler.get_profile(index).value_type in value_types]


def _get_only(indices: list[int]) -> int | None:
    return indices[0] if len(indices) == 1 else None


def _may_be_id(profiler: Profiler, role: str, index: int, nonempty: list[int], assigned: dict[str, int]) -> bool:
    # A number in the epoch range is an id only if the time is elsewhere, or if no other column is left for the id.
    is_only_time = _filter_by_type(profiler, nonempty, *TIME_TYPES) == [index] and "time" not in assigned
    remaining_id_count = 2 if role == "user" else 1
    if is_only_time and len(nonempty) > remaining_id_count:
        return False
    has_fraction = any(re.fullmatch(r"-?\d+\.\d*[1-9]", value) for value in profiler.source.list_preview_values(index))
    return not has_fraction and profiler.get_profile(index).value_type not in ("date", "event")


def _select_rating(profiler: Profiler, nonempty: list[int]) -> int | None:
    """Among several numeric columns, the rating must be the only one with small values, and must follow the ids."""
    numeric_columns = _filter_by_type(profiler, nonempty, "number")
    if len(numeric_columns) <= 1:
        return _get_only(numeric_columns)
    small_columns = [
        index
        for index in numeric_columns
        if all(re.match(r"-?(10|\d)\b", value) for value in profiler.source.list_preview_values(index))
    ]
    return nonempty[0] if small_columns == nonempty[:1] else None


def _select_time(profiler: Profiler, nonempty: list[int], assigned: dict[str, int]) -> int | None:
    time_columns = _filter_by_type(profiler, nonempty, *TIME_TYPES)
    if time_columns or "rating" not in assigned or len(nonempty) != 1:
        return _get_only(time_columns)
    # In the only column besides the ids and the rating, any long number is an epoch, whatever its year.
    [index] = nonempty
    is_long = all(len(value) > 8 for value in profiler.source.list_preview_values(index))
    return index if is_long and profiler.get_profile(index).value_type == "number" else None


def _select_title(profiler: Profiler, text_columns: list[int], item_index: int) -> int:
    """Return the first text column, unless many items share its values, as they share a category."""
    source = profiler.source
    item_count = profiler.get_profile(item_index).distinct_count
    columns = [index for index in text_columns if profiler.get_profile(index).value_type != "url"] or text_columns
    distinct_counts = {index: min(profiler.get_profile(index).distinct_count, item_count) for index in columns}
    max_distinct_count = max(distinct_counts.values())
    # Such a column is a category, or the title that the variants of a product share. The values cannot decide.
    if item_count >= MIN_ROWS_FOR_UNIQUENESS and 5 * max_distinct_count <= item_count:
        raise InputError(
            t"{source.name}: cannot infer which column is the title, since many items share each value. "
            t"{describe_columns(source)} Set {get_column_option('title')} to a position or to none, "
            t"and {get_column_option('category')} to a position."
        )
    plausible = [index for index in columns if distinct_counts[index] > 0.75 * max_distinct_count]
    if columns[0] in plausible:
        return columns[0]
    return require_single_column(profiler.context.kind, source, "title", plausible or columns)
