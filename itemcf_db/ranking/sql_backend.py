"""The SQL backend for one user or item. It validates a request, warns about unknown ids, and calls a public macro."""

from typing import Any

from itemcf_db.catalog.records import Model
from itemcf_db.database.executor import Database
from itemcf_db.database.quoting import Sql, format_named_arguments, join_sql, render_sql
from itemcf_db.errors import OptionError
from itemcf_db.messages import ID, Command, Option
from itemcf_db.options.base import parse_option
from itemcf_db.options.parsers import parse_id, parse_ids
from itemcf_db.options.rules import ItemRules, ListRules
from itemcf_db.progress import log
from itemcf_db.ranking.rows import Neighbor, Recommendation, parse_integer_id
from itemcf_db.ranking.validation import require_capabilities, validate_rules

# Log formats, which the serving index shares. The first two take an id and a clause that states the consequence.
UNKNOWN_USER_WARNING = "User %r is unknown: there are no events with that id, %s."
UNKNOWN_ITEM_WARNING = "Item %r is unknown: it had no events at the last build, %s."
UNKNOWN_SESSION_ITEMS_WARNING = (
    "These session items are unknown to the model, so they do not contribute to any score: %s"
)
HOT_ITEMS_FALLBACK = "so the list contains only hot items"

ANONYMOUS_USER = ""  # The macros take the empty id for a session without a user.


def fetch_recommendations(
    db: Database,
    model: Model,
    user_id: str | None,
    session_items: tuple[str, ...],
    list_length: int,
    why: bool,
    rules: ListRules,
) -> list[Recommendation]:
    if session_items:
        require_capabilities(db, model, "lists", "item")
    else:
        require_capabilities(db, model, "lists")
    validate_rules(db, model, rules)
    if session_items:
        if unknown_items := _find_unknown_items(db, model, session_items):
            log.warning(UNKNOWN_SESSION_ITEMS_WARNING, ", ".join(map(repr, unknown_items)))
    elif user_id is not None:
        _warn_if_user_unknown(db, model, user_id, HOT_ITEMS_FALLBACK)

    user_id = user_id or ANONYMOUS_USER
    arguments = _format_macro_arguments([user_id], rules, n=list_length, visit=session_items)
    query = t"FROM {model.public_schema}.recommend({arguments})"
    if why:
        query = t"""
            WITH requested_list AS ({query})
            FROM {model.schema}.explain_list(
                'requested_list', {user_id}, {session_items}, {rules.boost}, {rules.popularity_scale}
            )
        """
    convert_id = parse_integer_id if model.stats.has_integer_item_ids else str
    return [
        Recommendation(convert_id(item_id), score, rank, title, *origin_and_why)
        for rank, item_id, title, score, *origin_and_why in db.fetch_rows(query)
    ]


def fetch_similar_items(db: Database, model: Model, item_id: str, list_length: int, rules: ItemRules) -> list[Neighbor]:
    require_capabilities(db, model, "item")
    validate_rules(db, model, rules, for_similar_items=True)
    arguments = _format_macro_arguments([item_id], rules, n=list_length)
    rows = db.fetch_rows(t"FROM {model.public_schema}.similar_items({arguments})")
    if not rows:
        _warn_if_item_unknown(db, model, item_id, "so it has no neighbors")
    convert_id = parse_integer_id if model.stats.has_integer_item_ids else str
    return [
        Neighbor(convert_id(neighbor_id), similarity, rank, title, support)
        for rank, neighbor_id, title, similarity, support in rows
    ]


def fetch_similar_users(db: Database, model: Model, user_id: str, list_length: int, rules: ItemRules) -> list[Neighbor]:
    if rules != ItemRules(offset=rules.offset):
        raise OptionError(
            t"List rules apply to items, so {Command('similar', user=ID)} accepts none except {Option('offset')}."
        )
    require_capabilities(db, model, "user")
    _warn_if_user_unknown(db, model, user_id, "so the user has no neighbors")
    rows = db.fetch_rows(t"FROM {model.public_schema}.similar_users({user_id}, n := {rules.offset + list_length})")
    convert_id = int if model.stats.has_integer_user_ids else str
    return [
        Neighbor(convert_id(neighbor_id), similarity, rank, None, support)
        for rank, neighbor_id, similarity, support in rows[rules.offset :]
    ]


def build_predict_query(db: Database, model: Model, user: Any, item: Any) -> Sql:
    user_id, item_id = _parse_pair(db, model, user, item, "so the prediction is the baseline")
    return render_sql(t"FROM {model.public_schema}.predict_rating({user_id}, {item_id})")


def build_explain_query(db: Database, model: Model, user: Any, item: Any, rules: ListRules) -> Sql:
    require_capabilities(db, model, "lists")
    validate_rules(db, model, rules)
    consequence = "so only text neighbors can contribute" if rules.new else "so no neighbor contributes"
    user_id, item_id = _parse_pair(db, model, user, item, consequence)
    arguments = _format_macro_arguments([user_id, item_id], rules)
    return render_sql(t"FROM {model.public_schema}.explain_score({arguments})")


def build_score_query(db: Database, model: Model, user: Any, items: Any, with_signals: bool) -> Sql:
    """Return a query of the scores of `items` for one `user`."""
    if user is None or items is None:
        raise OptionError(t"Specify {Option('user', ID)}, and {Option('item', ID)} for each item to score.")
    user_id = parse_option("user", parse_id, user)
    item_ids = parse_option("item", parse_ids, items)
    return render_sql(t"""
        WITH requested_pairs AS (SELECT {user_id} AS user_id, unnest({item_ids}) AS item_id)
        SELECT {build_score_columns(db, model, with_signals)}
        FROM {model.public_schema}.score_pairs('requested_pairs', with_signals := {with_signals})
    """)


def build_score_columns(db: Database, model: Model, with_signals: bool) -> Sql:
    """Return the SELECT list for scored pairs. `with_signals` adds a column for each signal of the model."""
    require_capabilities(db, model, "lists")
    signal_names = _fetch_signal_names(db, model) if with_signals else []
    signal_columns = (
        t"CASE WHEN score NOT NULL THEN coalesce(signals[{name}], 0) END::FLOAT AS {name:id}" for name in signal_names
    )
    return join_sql(", ", ["user_id", "item_id", "score", *signal_columns])


def _fetch_signal_names(db: Database, model: Model) -> list[str]:
    """Return the names of the terms that can occur in a score of `model`."""
    if model.stats.is_fitted:
        names = [name for (name,) in db.fetch_rows(t"SELECT name FROM {model.public_schema}.signals ORDER BY name")]
        base_signal = str(model.stats.base_signal)
        return names if base_signal in names else [*names, base_signal]
    names = ["neighbors"]
    if model.settings.hot_weight:
        names.append("trend")
    if model.settings.backfill:
        names.append("backfill")
    return names


def _format_macro_arguments(ids: list[str], rules: ItemRules, **extra_arguments: object) -> Sql:
    """Return `ids` as positional arguments, followed by the named arguments that are not at their defaults."""
    arguments = [render_sql(t"{id_value}") for id_value in ids]
    extra_arguments = {name: value for name, value in extra_arguments.items() if value}
    if named_arguments := extra_arguments | rules.get_macro_arguments():
        arguments.append(format_named_arguments(named_arguments))
    return join_sql(", ", arguments)


def _parse_pair(db: Database, model: Model, user: Any, item: Any, consequence: str) -> tuple[str, str]:
    """Return the user id and the item id. The warning for an unknown id ends with `consequence`."""
    if user is None or item is None:
        raise OptionError(t"Specify both {Option('user', ID)} and {Option('item', ID)}.")
    user_id = parse_option("user", parse_id, user)
    item_id = parse_option("item", parse_id, item)
    _warn_if_user_unknown(db, model, user_id, consequence)
    _warn_if_item_unknown(db, model, item_id, consequence)
    return user_id, item_id


def _warn_if_user_unknown(db: Database, model: Model, user_id: str, consequence: str) -> None:
    # If last_load_id is 0, events were deleted after the build, and user_keys may list a user who no longer has any.
    last_load_id = model.stats.last_load_id
    if last_load_id > 0 and db.has_rows(t"FROM {model.schema}.user_keys WHERE user_id = {user_id}"):
        return
    if not db.has_rows(t"FROM cf_work.events(after_load := {last_load_id}) WHERE user_id = {user_id}"):
        log.warning(UNKNOWN_USER_WARNING, user_id, consequence)


def _warn_if_item_unknown(db: Database, model: Model, item_id: str, consequence: str) -> None:
    if _find_unknown_items(db, model, (item_id,)):
        log.warning(UNKNOWN_ITEM_WARNING, item_id, consequence)


def _find_unknown_items(db: Database, model: Model, item_ids: tuple[str, ...]) -> list[str]:
    """Return the distinct `item_ids` that had no events at the build, in their order."""
    rows = db.fetch_rows(t"""
        SELECT item_id FROM {model.schema}.item_keys
        WHERE item_id IN (SELECT unnest({item_ids}::VARCHAR[])) AND events > 0
    """)
    known_ids = {item_id for (item_id,) in rows}
    return [item_id for item_id in dict.fromkeys(item_ids) if item_id not in known_ids]
