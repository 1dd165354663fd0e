"""Assigns a column to each role: from the options, by its name, or by its position if the columns have no names."""

from itemcf_db.errors import OptionError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference import column_names
from itemcf_db.loading.inference.candidates import Ranks, RoleCheck
from itemcf_db.loading.inference.column_names import (
    PARTIAL_MATCH,
    STANDARD_NAMES,
    STORED_COLUMNS,
    TIME_OF_DAY,
    WEAK_MATCH,
    is_required_role,
    normalize_name,
)
from itemcf_db.loading.inference.positional_roles import find_ambiguous_roles, select_column_by_position
from itemcf_db.loading.inference.profiles import Profiler
from itemcf_db.loading.inference.role_errors import build_missing_roles_error, describe_columns, require_single_column
from itemcf_db.loading.source import Source
from itemcf_db.options.loading import get_column_option


def assign_roles(context: LoadContext, source: Source) -> dict[str, int]:
    """Return the column index of each role that the source has, in the order of STORED_COLUMNS."""
    all_roles = STORED_COLUMNS[context.kind]
    inferred_roles = [role for role in all_roles if context.options.get_column(role) is None]
    assigned = _assign_requested_columns(context, source)
    _validate_distinct_from_item(assigned, "user")
    has_names = any(name != column_names.SAVED_INDEX for name in source.columns if name)
    unused = [
        index for index, name in enumerate(source.columns) if index not in assigned.values() and (has_names or not name)
    ]
    profiler = Profiler(context, source)
    select_column = _select_column_by_name if has_names else select_column_by_position
    for role in inferred_roles:
        index = select_column(profiler, role, unused, assigned)
        if index is not None:
            assigned[role] = index
            unused.remove(index)
    if has_names:
        _assign_empty_columns(profiler, unused, assigned)
    _validate_distinct_from_item(assigned, "basket")
    if "user" not in assigned and "basket" in assigned and "basket" not in inferred_roles:
        assigned["user"] = assigned["basket"]  # In a log that has only baskets, each basket is a user.

    missing_roles = [role for role in all_roles if is_required_role(context.kind, role) and role not in assigned]
    if not has_names and not missing_roles and "item" in inferred_roles:
        missing_roles = [role for role in find_ambiguous_roles(profiler, unused) if role in inferred_roles]
    if missing_roles:
        raise build_missing_roles_error(profiler, missing_roles, assigned, has_names=has_names)

    roles = {role: assigned[role] for role in all_roles if role in assigned}
    if "time" in inferred_roles and "time" in assigned:
        time_of_day_index = _find_time_of_day(profiler, unused, assigned["time"])
        if time_of_day_index is not None:
            roles[TIME_OF_DAY] = time_of_day_index
    return roles


def _validate_distinct_from_item(assigned: dict[str, int], role: str) -> None:
    if role in assigned and assigned[role] == assigned.get("item"):
        raise OptionError(
            t"{get_column_option(role)} and {get_column_option('item')} select the same column, "
            t"{assigned[role] + 1}. Each role needs its own column."
        )


def _assign_requested_columns(context: LoadContext, source: Source) -> dict[str, int]:
    assigned = {}
    for role in STORED_COLUMNS[context.kind]:
        requested = context.options.get_column(role)
        is_disabled = requested == "none" and not is_required_role(context.kind, role)
        if requested is not None and not is_disabled:
            assigned[role] = _resolve_column(context, source, role, requested)
    return assigned


def _resolve_column(context: LoadContext, source: Source, role: str, requested: str | int) -> int:
    """Return the index for the value of `<role>_col`: a name, or a position from 1. An exact name wins."""
    labels = source.labels
    if isinstance(requested, str) and (requested in labels or not requested.isdecimal()):
        indices = (
            [index for index, label in enumerate(labels) if label == requested]
            or [index for index, label in enumerate(labels) if normalize_name(label) == normalize_name(requested)]
            or [index for index, label in enumerate(labels) if column_names.matches_option(label, requested)]
        )
        if not indices:
            raise OptionError(
                t"{get_column_option(role)}: {source.name} has no column {requested!r}. {describe_columns(source)}"
            )
        return require_single_column(context.kind, source, role, indices)
    if not 1 <= int(requested) <= len(labels):
        raise OptionError(
            t"{get_column_option(role, requested)} is out of range: "
            t"the columns of {source.name} are numbered from 1 to {len(labels)}."
        )
    return int(requested) - 1


def _propose_columns(profiler: Profiler, role: str, unused: list[int]) -> Ranks:
    """Return the `unused` columns whose names propose `role`, ordered by rank."""
    context = profiler.context
    columns = profiler.source.columns
    if context.kind == "users" and len(columns) == 1:
        return dict.fromkeys(unused, 0)
    order_column_names = _list_order_column_names(profiler)
    ranks = {}
    for index in unused:
        name = columns[index]
        rank = column_names.rank_name(context.kind, role, name)
        if rank is None or normalize_name(name) in order_column_names:
            continue
        # Almost any name may denote a time, and scanning each column that starts empty would be slow.
        is_speculative = role == "time" and rank >= PARTIAL_MATCH and not column_names.has_time_word(name)
        if not is_speculative or profiler.get_profile(index).value_type == "date":
            ranks[index] = rank
    return dict(sorted(ranks.items(), key=lambda candidate: candidate[1]))


def _list_order_column_names(profiler: Profiler) -> tuple[str, ...]:
    """Return the generic names that describe the order, not the item, when a log is loaded as a catalog."""
    columns = profiler.source.columns
    if profiler.context.kind != "items" or not column_names.is_event_log(columns):
        return ()
    has_item_name = any(normalize_name(name) in STANDARD_NAMES["clicks"]["item"] for name in columns)
    return ("id", "name", "tags") if has_item_name or profiler.context.options.item_col else ()


def _select_column_by_name(profiler: Profiler, role: str, unused: list[int], assigned: dict[str, int]) -> int | None:
    ranks = _propose_columns(profiler, role, unused)
    if role == "item" and min(ranks.values(), default=0) >= WEAK_MATCH:
        return None  # A weak name can only replace a standard name whose values match no event.
    if role == "basket":  # An inferred basket must not stop a load, so tied candidates are dropped.
        ranks = {index: rank for index, rank in ranks.items() if list(ranks.values()).count(rank) == 1}
    plausible = RoleCheck(profiler, role, assigned).select_columns(ranks)
    return require_single_column(profiler.context.kind, profiler.source, role, plausible) if plausible else None


def _assign_empty_columns(profiler: Profiler, unused: list[int], assigned: dict[str, int]) -> None:
    """A required role falls back to an empty column with a standard name, so that each row is accounted for.

    For the user, this applies only to a log of anonymous baskets, or if no other column could hold the users.
    """
    for role in STORED_COLUMNS[profiler.context.kind]:
        if not is_required_role(profiler.context.kind, role) or role in assigned:
            continue
        if role == "user" and "basket" not in assigned and len(unused) != 1:
            continue
        ranks = _propose_columns(profiler, role, unused)
        if min(ranks.values(), default=PARTIAL_MATCH) < PARTIAL_MATCH:
            assigned[role] = next(iter(ranks))


def _find_time_of_day(profiler: Profiler, unused: list[int], date_index: int) -> int | None:
    """Return the index of the column that completes a date, as `order_time` completes `order_date`."""
    columns = profiler.source.columns
    subjects: tuple[list[str], ...] = ([], column_names.get_time_subject(columns[date_index]))
    candidates = [
        index
        for index in unused
        if column_names.has_time_word(columns[index])
        and column_names.get_time_subject(columns[index]) in subjects
        and profiler.get_profile(index).value_type == "clock"
    ]
    return candidates[0] if len(candidates) == 1 and profiler.get_profile(date_index).is_date_only else None
