"""Checks the roles that column names propose against the columns' values.

Column names propose ranked candidates for a role. The profile of the values then removes or re-ranks them.
Candidates that share the best rank at the end are ambiguous, and the caller stops the load.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from itemcf_db.loading.inference import column_names
from itemcf_db.loading.inference.profiles import TIME_TYPES, ColumnProfile, Profiler

type Ranks = dict[int, int]  # Column index to rank. The lowest rank wins.

MIN_ROWS_FOR_UNIQUENESS = 20
_NON_SCALAR_TYPES = ("object", "array")
_NUMERIC_TYPES = ("number", "epoch", "boolean")


@dataclass(frozen=True)
class RoleCheck:
    profiler: Profiler
    role: str
    assigned: Mapping[str, int]  # The roles that already have a column.

    def select_columns(self, ranks: Ranks) -> list[int]:
        """The plausible columns among the candidates: none, the role's column, or several if it is ambiguous."""
        ranks = self._filter_by_value_type(ranks)
        for check in _CHECKS.get(self.role, ()):
            if len(ranks) > 1:
                ranks = check(self, ranks) or ranks
        best_rank = min(ranks.values(), default=0)
        return [index for index, rank in ranks.items() if rank == best_rank]

    def get_profile(self, index: int) -> ColumnProfile:
        return self.profiler.get_profile(index, scan_if_empty=True)

    def get_name(self, index: int) -> str:
        return self.profiler.source.columns[index]

    @property
    def is_catalog(self) -> bool:
        return self.profiler.context.kind == "items" and not column_names.is_event_log(self.profiler.source.columns)

    def _filter_by_value_type(self, ranks: Ranks) -> Ranks:
        """Without an alternative, a standard name with invalid values is kept, so that its rows are reported as bad."""
        ranks = {index: rank for index, rank in ranks.items() if self.get_profile(index).value_type != "empty"}
        valid_ranks = {index: rank for index, rank in ranks.items() if self._is_valid(index, rank)}
        is_required = column_names.is_required_role(self.profiler.context.kind, self.role)
        standard_ranks = {
            index: rank
            for index, rank in ranks.items()
            if rank < column_names.PARTIAL_MATCH
            and (is_required or self.get_profile(index).value_type not in _NON_SCALAR_TYPES)
        }
        if (
            standard_ranks
            and self.role != "basket"
            and all(rank >= column_names.WEAK_MATCH for rank in valid_ranks.values())
        ):
            return standard_ranks
        return valid_ranks

    def _is_valid(self, index: int, rank: int) -> bool:
        value_type = self.get_profile(index).value_type
        is_standard_name = rank < column_names.PARTIAL_MATCH
        if value_type == "unknown":
            return is_standard_name or self.role != "time"
        match self.role:
            case "user" | "item" | "basket":
                return value_type not in (*_NON_SCALAR_TYPES, "boolean")
            case "rating" | "weight":
                return value_type in _NUMERIC_TYPES
            case "time" if is_standard_name:  # The parser knows more formats than the profile does.
                has_format = self.profiler.context.options.time_format is not None
                return has_format or value_type not in (*_NON_SCALAR_TYPES, "number", "clock", "boolean")
            case "time":
                is_time = value_type == "date" or (
                    value_type == "epoch" and column_names.has_time_word(self.get_name(index))
                )
                return is_time and not (rank >= column_names.WEAK_MATCH and self.is_attribute(index, "user", "item"))
            case "event":
                return value_type not in (*_NON_SCALAR_TYPES, *TIME_TYPES)
        return value_type != "object" or self.role == "category"

    def is_attribute(self, index: int, *key_roles: str) -> bool:
        """Whether the column describes the user or the item, and not the event."""
        keys = [self.assigned[role] for role in key_roles if role in self.assigned]
        return any(self.profiler.is_attribute_of(index, key) for key in keys)


def _get_best_index(ranks: Ranks) -> int:
    return min(ranks, key=ranks.__getitem__)


def _prefer_stored_ids(check: RoleCheck, ranks: Ranks) -> Ranks:
    """The item column is the one whose values the database already has as item ids."""
    context = check.profiler.context
    tables = ["ratings", "clicks"] if context.kind == "items" else ["items", "ratings", "clicks"]
    tables = [table for table in tables if table != context.kind or not context.options.replace]
    tables = [table for table in tables if context.db.has_rows(t"FROM main.{table:id}")]
    if not tables:
        return ranks
    best_index = _get_best_index(ranks)
    may_be_line = not check.is_catalog and column_names.may_name_order_line(check.get_name(best_index))
    scores: dict[int, float] = {}
    for index, rank in ranks.items():
        profile = check.get_profile(index)
        is_weak = rank >= column_names.WEAK_MATCH
        if is_weak and (any(scores.values()) or not profile.is_unique):
            continue
        if index == best_index and may_be_line and profile.is_counter:
            continue  # Line numbers overlap any range of integer ids.
        overlap = check.profiler.measure_overlap(index, tables)
        may_be_coincidence = column_names.may_name_other_entity(check.get_name(index)) or (
            profile.has_short_integers and not may_be_line
        )
        if index == best_index or not may_be_coincidence or overlap.stored_fraction >= 0.5:
            scores[index] = overlap.stored_fraction if check.is_catalog else overlap.column_fraction
    # A log may bring many new items, so only a much better score overrides the order of the names.
    threshold = max(scores.values(), default=0) * (0.9 if check.is_catalog else 0.2)
    matching_ranks = {index: ranks[index] for index, score in scores.items() if score > threshold}
    return {index: 0 for index, rank in matching_ranks.items() if rank == min(matching_ranks.values())}


def _drop_weak_names(_: RoleCheck, ranks: Ranks) -> Ranks:
    return {index: rank for index, rank in ranks.items() if rank < column_names.WEAK_MATCH}


def _drop_stored_attributes(check: RoleCheck, ranks: Ranks) -> Ranks:
    """A column that an earlier catalog stored as an attribute is not the key of a later one."""
    context = check.profiler.context
    if context.kind != "items" or context.options.replace or not context.db.has_rows("FROM main.items"):
        return ranks
    stored_names = {name.lower() for name, *_ in context.db.fetch_rows("DESCRIBE main.items")} - {"item_id"}
    return {
        index: rank
        for index, rank in ranks.items()
        if stored_names.isdisjoint({check.get_name(index).lower(), f"{check.get_name(index).lower()}_2"})
    }


def _drop_row_ids(check: RoleCheck, ranks: Ranks) -> Ranks:
    """In a log, users and items repeat. A column that numbers the rows or the lines of an order holds neither."""
    best_index = _get_best_index(ranks)
    profile = check.get_profile(best_index)
    if check.is_catalog or not (profile.is_unique or profile.is_counter):
        return ranks
    alternatives = {
        index: rank
        for index, rank in ranks.items()
        if index != best_index
        and not column_names.is_session(check.get_name(index))
        and not check.profiler.is_unique_in_sample(index)
    }
    if not alternatives:
        return ranks
    may_be_line = column_names.may_name_order_line(check.get_name(best_index))
    is_line_counter = profile.is_counter and not any(
        check.profiler.has_functional_dependency(best_index, index) for index in alternatives
    )
    if not (may_be_line and is_line_counter) and not check.profiler.is_unique_in_sample(best_index):
        return ranks
    has_enough_rows = len(profile.values) >= MIN_ROWS_FOR_UNIQUENESS
    product_ranks = {
        index: rank for index, rank in alternatives.items() if not column_names.is_item_group(check.get_name(index))
    }
    if may_be_line and product_ranks and (has_enough_rows or profile.is_counter):
        first = _get_best_index(product_ranks)
        is_one_key = all(_are_equivalent(check, first, index) for index in product_ranks)
        return {first: 0} if is_one_key else dict.fromkeys(product_ranks, 0)
    repeats_often = any(2 * check.get_profile(index).distinct_count <= len(profile.values) for index in alternatives)
    has_evidence = has_enough_rows or (may_be_line and bool(product_ranks))
    if repeats_often and has_evidence:
        return dict.fromkeys([best_index, *alternatives], 0)
    return ranks


def _are_equivalent(check: RoleCheck, first: int, second: int) -> bool:
    return check.profiler.has_functional_dependency(first, second) and check.profiler.has_functional_dependency(
        second, first
    )


def _compare_code_with_id(check: RoleCheck, ranks: Ranks) -> Ranks:
    """`product_code` has the better noun and `article_id` the better suffix, so the names decide nothing."""
    best_index = _get_best_index(ranks)
    id_columns = [
        index for index in ranks if column_names.is_id_against_code(check.get_name(index), check.get_name(best_index))
    ]
    if check.is_catalog and id_columns:
        keys = [index for index in (best_index, *id_columns) if check.get_profile(index).is_unique]
        return dict.fromkeys(keys or [best_index, *id_columns], 0)
    finer_columns = [index for index in id_columns if not check.profiler.has_functional_dependency(best_index, index)]
    return dict.fromkeys([best_index, *finer_columns], 0) if finer_columns else ranks


def _drop_item_attributes(check: RoleCheck, ranks: Ranks) -> Ranks:
    """A product's `weight` or average `rating` is constant for each item."""
    return {index: rank for index, rank in ranks.items() if not check.is_attribute(index, "item")}


def _prefer_exact_time(check: RoleCheck, ranks: Ranks) -> Ranks:
    """A column with the time of day of the same events outranks a column with only their dates."""
    best_rank = min(ranks.values())
    date_indices = [
        index for index, rank in ranks.items() if rank == best_rank and check.get_profile(index).is_date_only
    ]
    if not date_indices:
        return ranks
    candidates = _drop_weak_names(check, ranks)
    return {index: rank for index, rank in candidates.items() if _is_exact_time_of(check, index, date_indices[0])}


def _is_exact_time_of(check: RoleCheck, index: int, date_index: int) -> bool:
    profile = check.get_profile(index)
    if profile.value_type not in TIME_TYPES or profile.is_date_only:
        return False
    if profile.distinct_count < check.get_profile(date_index).distinct_count:
        return False
    has_subject = bool(column_names.get_time_subject(check.get_name(index)))
    return not has_subject or check.profiler.has_same_dates(date_index, index)


_CHECKS: dict[str, tuple[Callable[[RoleCheck, Ranks], Ranks], ...]] = {
    "user": (_drop_row_ids,),
    "item": (_prefer_stored_ids, _drop_weak_names, _drop_stored_attributes, _drop_row_ids, _compare_code_with_id),
    "rating": (_drop_item_attributes,),
    "weight": (_drop_item_attributes,),
    "time": (_prefer_exact_time,),
}
