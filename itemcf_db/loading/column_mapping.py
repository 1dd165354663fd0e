"""Maps the columns of a source to roles, and selects a parser for each role."""

from contextlib import suppress
from dataclasses import dataclass

from itemcf_db.errors import InputError, ItemCFError, QueryError, StorageError
from itemcf_db.loading.context import LoadContext
from itemcf_db.loading.inference.column_names import STORED_COLUMNS, TIME_OF_DAY
from itemcf_db.loading.inference.column_roles import assign_roles
from itemcf_db.loading.inference.id_parsers import build_basket_parser, build_id_parser
from itemcf_db.loading.inference.text_lists import build_category_parser
from itemcf_db.loading.inference.time_parsers import add_time_of_day, build_time_of_day_parser, build_time_parser
from itemcf_db.loading.inference.value_parsers import ColumnParser, build_number_parser, parse_text
from itemcf_db.loading.row_filter import add_filter_column
from itemcf_db.loading.source import Source, SqlFragment
from itemcf_db.loading.sources.nested import flatten_structs
from itemcf_db.messages import Option

MAX_UNUSED_COLUMNS_SHOWN = 12
READ_ERRORS = (QueryError, StorageError)  # What DuckDB raises for a file that it cannot parse.


@dataclass(frozen=True)
class ColumnMapping:
    """`roles` maps each role to a column index of `source`, and `parsers` maps it to the SQL for its values."""

    context: LoadContext
    source: Source
    roles: dict[str, int]
    parsers: dict[str, ColumnParser]
    relation: SqlFragment  # That of `source`. With the option `where`, it also has `_passes_filter` and `_row_number`.

    @property
    def unused_indices(self) -> list[int]:
        return [index for index in self.source.column_indices if index not in self.roles.values()]

    @property
    def has_inferred_basket(self) -> bool:
        """If so, the user did not request baskets, and a bad basket or a bad anonymous row must not stop the load."""
        return "basket" in self.roles and self.context.options.basket_col is None

    def format_description(self) -> str:
        """Describe the source's format and columns, for the report."""
        role_descriptions = [
            f"{role} from {self.source.get_label(index)} {self.parsers[role].remark}".strip()
            for role, index in self.roles.items()
        ]
        description = f"{self.source.description}; {', '.join(role_descriptions)}."
        unused_labels = [self.source.get_label(index) for index in self.unused_indices]
        if not unused_labels or self.context.kind == "items":
            return description
        omitted_count = len(unused_labels) - MAX_UNUSED_COLUMNS_SHOWN
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        return f"{description} Not used: {', '.join(unused_labels[:MAX_UNUSED_COLUMNS_SHOWN])}{suffix}."


def map_columns(context: LoadContext, source: Source) -> ColumnMapping:
    """Infer the mapping. Inference samples the source, so DuckDB's strict reader may already fail here."""
    if source.tolerant_fallback is not None:
        with suppress(*READ_ERRORS):
            return _infer_mapping(context, source)
        source = source.tolerant_fallback.reopen(source)
    try:
        return _infer_mapping(context, source)
    except READ_ERRORS as error:
        raise build_read_error(context, source, error) from error


def switch_to_tolerant_parser(mapping: ColumnMapping) -> ColumnMapping:
    """Infer the mapping again, on the tolerant parser. A source without a strict reader needs no change."""
    fallback = mapping.source.tolerant_fallback
    if fallback is None:
        return mapping
    return map_columns(mapping.context, fallback.reopen(mapping.source))


def build_read_error(context: LoadContext, source: Source, cause: ItemCFError) -> InputError:
    hint = t" Also check {Option('where')}." if context.options.where else t""
    return InputError(t"Cannot read {source.name}: {cause}{hint}")


def _infer_mapping(context: LoadContext, source: Source) -> ColumnMapping:
    source = flatten_structs(context, source)
    roles = assign_roles(context, source)
    parsers = {role: _build_parser(context, source, role, index) for role, index in roles.items()}
    if TIME_OF_DAY in roles:
        parsers["time"] = add_time_of_day(parsers["time"], parsers[TIME_OF_DAY])
    relation = source.relation
    if context.options.where is not None:
        relation = add_filter_column(context, source, context.options.where, roles, parsers)
    return ColumnMapping(context, source, roles, parsers, relation)


def _build_parser(context: LoadContext, source: Source, role: str, index: int) -> ColumnParser:
    if role == TIME_OF_DAY:
        return build_time_of_day_parser(source, index)
    stored_column = STORED_COLUMNS[context.kind][role]
    match role:
        case "user" | "item":
            return build_id_parser(context, source, index, stored_column)
        case "basket":
            return build_basket_parser(context, source, index, stored_column)
        case "rating" | "weight" | "revenue":
            return build_number_parser(context, source, index, stored_column)
        case "time":
            return build_time_parser(context, source, index, stored_column)
        case "category":
            return build_category_parser(context, source, index)
    return ColumnParser(parse_text(source, index))
