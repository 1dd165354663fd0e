"""The SQL that parses each row of a source and gives it a status. Both passes of the loader use it."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from itemcf_db.database.quoting import Sql, join_sql
from itemcf_db.loading.column_mapping import ColumnMapping
from itemcf_db.loading.inference.column_names import STORED_COLUMNS, is_required_role
from itemcf_db.loading.source import Source, SqlFragment, get_raw_column

# The loader's own columns. The pattern excludes the source's column names, which the option `where` adds.
_INTERNAL_COLUMNS = r"^_(c\d+|line|content|parse_error|width_error|open_quote_index|passes_filter|row_number)$"
_TYPED_NULLS = frozendict(time=Sql("NULL::TIMESTAMP"), weight=Sql("NULL::DOUBLE"), revenue=Sql("NULL::DOUBLE"))


class RowStatus(IntEnum):
    VALID = 0
    BLANK = 1
    WITHOUT_USER = 2
    FILTERED = 3
    BAD = 4


class RowCheck(NamedTuple):
    """A SQL `condition` that makes a row bad, and the SQL for the `cause` that `bad_rows` stores."""

    condition: SqlFragment
    cause: SqlFragment


@dataclass(frozen=True)
class RowScan:
    """The valid rows of one source, as either pass hands them to a writer."""

    mapping: ColumnMapping
    select_list: SqlFragment  # The stored columns.
    from_clause: SqlFragment
    excluded_counts: Counter[RowStatus] = field(default_factory=Counter)  # Blank rows are not counted.
    bad_rows_query: SqlFragment | None = None  # Selects `line, cause, user_id, content`. None without bad rows.

    @property
    def source(self) -> Source:
        return self.mapping.source

    def select_rows(self, *extra_columns: SqlFragment) -> SqlFragment:
        """Return a query for the rows, in source order. `extra_columns` may refer to the raw columns."""
        return t"SELECT {join_sql(', ', [self.select_list, *extra_columns])} FROM {self.from_clause}"


def select_rows_with_status(mapping: ColumnMapping) -> SqlFragment:
    """Return a query for the internal columns, each role's parsed value under its stored name, and `_status`."""
    values = []
    for role, column in STORED_COLUMNS[mapping.context.kind].items():
        parser = mapping.parsers.get(role)
        value = parser.value if parser else _TYPED_NULLS.get(role, Sql("NULL::VARCHAR"))
        values.append(t"{value} AS {column}")
    parsed_rows = t"SELECT COLUMNS({_INTERNAL_COLUMNS}), {join_sql(', ', values)} FROM {mapping.relation}"
    return t"SELECT *, {_build_status(mapping)} AS _status FROM ({parsed_rows})"


def build_stored_values(mapping: ColumnMapping) -> dict[Sql, SqlFragment]:
    """Return the value to store in each column, as SQL over `select_rows_with_status`."""
    values: dict[Sql, SqlFragment] = {}
    for role, column in STORED_COLUMNS[mapping.context.kind].items():
        if role == "weight":
            values[column] = t"coalesce({column}, 1)"
        elif role == "basket" and mapping.has_inferred_basket:
            values[column] = t"CASE WHEN NOT {_has_bad_value(mapping, 'basket')} THEN {column} END"
        else:
            values[column] = column
    return values


def format_select_list(values: dict[Sql, SqlFragment]) -> Sql:
    return join_sql(", ", (t"{value} AS {column}" for column, value in values.items()))


def build_cause(mapping: ColumnMapping) -> SqlFragment:
    """Return SQL for the cause of the first check that a row fails."""
    checks = [*_list_syntax_checks(mapping), *_list_value_checks(mapping)]
    branches = join_sql(" ", (t"WHEN {check.condition} THEN {check.cause}" for check in checks))
    return t"CASE {branches} END"


def _build_status(mapping: ColumnMapping) -> SqlFragment:
    branches = [t"WHEN {check.condition} THEN {RowStatus.BAD}" for check in _list_syntax_checks(mapping)]
    if mapping.source.types is None:
        branches.append(t"WHEN {_is_blank(mapping)} THEN {RowStatus.BLANK}")
    if "user" in mapping.roles:
        branches.append(t"WHEN {_is_without_user(mapping)} THEN {RowStatus.WITHOUT_USER}")
    if mapping.context.options.where is not None:
        branches.append(t"WHEN NOT _passes_filter THEN {RowStatus.FILTERED}")
    branches += [t"WHEN {check.condition} THEN {RowStatus.BAD}" for check in _list_value_checks(mapping)]
    return t"CASE {join_sql(' ', branches)} ELSE {RowStatus.VALID} END"


def _has_bad_value(mapping: ColumnMapping, *roles: str) -> SqlFragment:
    conditions = [t"({check.condition})" for role in roles for check in mapping.parsers[role].checks]
    return t"coalesce({join_sql(' OR ', conditions or ['false'])}, false)"


def _is_without_user(mapping: ColumnMapping) -> SqlFragment:
    """A row without a user is excluded, unless it has a basket and so belongs to an anonymous user."""
    if "basket" not in mapping.roles:
        return t"user_id IS NULL"
    is_excluded = t"basket_id IS NULL"
    if mapping.has_inferred_basket:
        is_excluded += t" OR item_id IS NULL OR {_has_bad_value(mapping, *mapping.roles)}"
    return t"CASE WHEN user_id IS NULL THEN {is_excluded} END"


def _is_blank(mapping: ColumnMapping) -> SqlFragment:
    """A blank row has only separators, or repeats the header, as in files that were concatenated."""
    source = mapping.source
    first_value = STORED_COLUMNS[mapping.context.kind][next(iter(mapping.roles))]
    all_cells = join_sql(", ", map(get_raw_column, source.column_indices))
    is_empty = t"CASE WHEN {first_value} IS NULL THEN cf_work.clean_text(concat({all_cells})) IS NULL END"
    indices = list(mapping.roles.values())[:2]
    if len(set(indices)) < 2 or not all(source.columns[index] for index in indices):
        return is_empty
    first_cell, second_cell = map(get_raw_column, indices)
    first_name, second_name = (source.columns[index] for index in indices)
    is_header = t"cf_work.clean_text({first_cell}) = {first_name} AND trim({second_cell}) = {second_name}"
    return t"{is_empty} OR CASE WHEN {first_value} = {first_name} THEN {is_header} END"


def _list_syntax_checks(mapping: ColumnMapping) -> list[RowCheck]:
    if not mapping.source.has_error_columns:
        return []
    # In a title or a category, an unclosed quote is ordinary text.
    strict_indices = [index for role, index in mapping.roles.items() if role not in ("title", "category")]
    return [
        RowCheck(t"list_contains({strict_indices}, _open_quote_index)", t"'a quote is opened and never closed'"),
        RowCheck(t"_parse_error IS NOT NULL", t"_parse_error"),
    ]


def _list_value_checks(mapping: ColumnMapping) -> list[RowCheck]:
    checks = []
    for role, index in mapping.roles.items():
        if role == "basket" and mapping.has_inferred_basket:
            continue
        label = mapping.source.get_label(index)
        prefix = f"{label} '"
        labeled_value = t"{prefix} || left({get_raw_column(index)}::VARCHAR, 60) || ''' '"
        for check in mapping.parsers[role].checks:
            checks.append(RowCheck(check.condition, t"{labeled_value} || {check.cause}"))
        if role != "user" and is_required_role(mapping.context.kind, role):  # A missing user has its own status.
            column = STORED_COLUMNS[mapping.context.kind][role]
            cause = f"there is no {role} in the column {label!r}"
            checks.append(RowCheck(t"{column} IS NULL", t"{cause}"))
    return checks or [RowCheck(t"false", t"NULL")]  # A CASE needs at least one branch.
