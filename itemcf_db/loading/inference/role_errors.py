"""The errors for a role whose column is missing or ambiguous."""

from string.templatelib import Template

from itemcf_db.errors import InputError
from itemcf_db.loading.inference.column_names import is_required_role, normalize_name
from itemcf_db.loading.inference.layout_hints import suggest_layout
from itemcf_db.loading.inference.profiles import TIME_TYPES, Profiler, infer_value_type
from itemcf_db.loading.source import Source
from itemcf_db.messages import Option, join_messages
from itemcf_db.options.loading import get_column_option

MAX_COLUMNS_SHOWN = 30


def require_single_column(kind: str, source: Source, role: str, indices: list[int]) -> int:
    """Return the only element of `indices`, the plausible columns for `role`. Raise InputError if there are several."""
    if len(indices) == 1:
        return indices[0]
    option = get_column_option(role)
    labels = [source.get_label(index) for index in indices]
    if len(set(map(normalize_name, labels))) == 1:
        raise InputError(
            t"{source.name}: columns {indices[0] + 1} and {indices[1] + 1} are both named {labels[0]!r}. "
            t"Set {option} to the position of the correct one."
        )
    choices = " or ".join(
        f"{source.get_label(index)[:40]!r} ({source.get_example_value(index)!r})" for index in indices
    )
    alternative = "" if is_required_role(kind, role) else ", or to none"
    raise InputError(t"{source.name}: the {role} column may be {choices}. Set {option} to one of them{alternative}.")


def build_missing_roles_error(
    profiler: Profiler, missing_roles: list[str], assigned: dict[str, int], *, has_names: bool
) -> InputError:
    source = profiler.source
    options = join_messages(" and ", map(get_column_option, missing_roles))
    is_required = is_required_role(profiler.context.kind, missing_roles[0])
    expected = "a column name or position" if is_required else "a position, or to none"
    message = (
        t"{source.name}: cannot infer which column is the {' or the '.join(missing_roles)}. "
        t"{describe_columns(source)} Set {options} to {expected}."
    )
    if missing_roles == ["rating"]:
        message += t" Events without ratings load as clicks."
    if "user" in missing_roles and "basket" in assigned:
        basket_option = get_column_option("basket", source.get_label(assigned["basket"]))
        message += t" If the log has only baskets, pass {basket_option}."
    value_types = [profiler.get_profile(index).value_type for index in source.column_indices]
    if has_names and _may_be_headerless(source, assigned, value_types):
        message += t" If the first row is data, pass {Option('header', False)}."
    if len(value_types) > 2 and "codes" in value_types:
        label = source.get_label(value_types.index("codes"))
        message += t" {label!r} has several ids per cell. To load them, split it into rows with {Option('query')}."
    return InputError(message + suggest_layout(profiler.context, source))


def describe_columns(source: Source) -> Template:
    """Return a sentence that lists the columns by name or, if they have none, by their first values."""
    if len(source.columns) == 1 and source.row_noun == "line":
        return t"It was parsed as one column; if it has more, pass {Option('sep')}."
    indices = source.column_indices[:MAX_COLUMNS_SHOWN]
    suffix = " and more" if len(source.columns) > MAX_COLUMNS_SHOWN else ""
    if all(source.columns[1:]):
        labels = ", ".join(repr(source.get_label(index)[:40]) for index in indices)
        return t"Its columns are {labels}{suffix}."
    examples = ", ".join(f"{index + 1}: {source.get_example_value(index)!r}" for index in indices)
    return t"Its columns start with {examples}{suffix}. If its first row is a header, pass {Option('header', True)}."


def _may_be_headerless(source: Source, assigned: dict[str, int], value_types: list[str]) -> bool:
    is_delimited = source.types is None and not source.is_json
    if not is_delimited or not source.preview_rows or assigned.keys() >= {"user", "item"}:
        return False
    has_word_above_numbers = any(
        infer_value_type([name]) == "text" and value_type in ("number", "code", *TIME_TYPES)
        for name, value_type in zip(source.columns, value_types, strict=True)
    )
    return not (assigned and has_word_above_numbers)
