"""The commands. Each calls the method of `Recommender` that has its name, and prints the result."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

from itemcf_db.cli import tables
from itemcf_db.cli.options import CommonOptions, OutputOptions
from itemcf_db.cli.printing import print_rows
from itemcf_db.cli.recommender import PlainRecommender, open_recommender
from itemcf_db.cli.registry import register_command
from itemcf_db.errors import OptionError
from itemcf_db.filesystem.paths import resolve_path
from itemcf_db.messages import redact_passwords
from itemcf_db.options.base import parse_option
from itemcf_db.output.control_characters import escape_control_characters
from itemcf_db.output.plain_rows import Table
from itemcf_db.progress import log
lazy from itemcf_db.cli.demo import EXAMPLE_USER, FILMS, RATINGS, validate_demo_target
lazy from itemcf_db.evaluation.experiments import list_lifts

MAX_PRINTED_TRIALS = 5
# The table format prints the other columns of `experiment` as notes.
EXPERIMENT_COLUMNS = [
    "variant",
    "users",
    "impressions",
    "clicks",
    "click_rate",
    "revenue_per_user",
    "total_revenue_per_user",
]
DEMO_NEXT_STEPS = (
    "recommend --user 42",
    "similar --item 50",
    'sql "FROM neighbors LIMIT 5"',
    "build --similarity auto",
    "tune",
)

User = Annotated[str | None, Option("--user", metavar="ID", help="A user's id.")]
Item = Annotated[str | None, Option("--item", metavar="ID", help="An item's id.")]
Length = Annotated[int, Option("-n", "--n", metavar="N", help="The length of a list.")]
Why = Annotated[bool, Option("--why", help="Add the reason for each item.")]
Check = Annotated[
    bool | None,
    Option(
        "--check/--no-check",
        help="A collapsed model is refused by default. --check also refuses unusual traffic; --no-check only warns.",
        show_default=False,
    ),
]


def _pop_output_options(options: dict[str, Any]) -> OutputOptions:
    return OutputOptions(**{name: options.pop(name) for name in OutputOptions.select_options(options)})


def _print_list(table: Table, output: OutputOptions) -> None:
    print_rows(tables.drop_empty_columns(table) if output.format == "table" else table, output)


def _log_notes(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", escape_control_characters(line))


def _log_verdicts(evaluation: Table) -> None:
    _log_notes(row["verdict"] for row in evaluation.to_records() if row["verdict"])


def _format_command_line(arguments: str, common: CommonOptions) -> str:
    """A command to suggest, on the same database and model as this one."""
    location_flags = CommonOptions(db=common.db, model=common.model).format_command_line()
    return f"itemcf-db {arguments} {location_flags}".rstrip()


@register_command(prints_rows=True, without=("model",))
def demo(common: CommonOptions, **options: Any) -> None:
    """Load the bundled films and synthetic ratings, build, evaluate, and show a list.

    Example: itemcf-db demo
    """
    output = _pop_output_options(options)
    validate_demo_target(resolve_path(common.db))
    with open_recommender(common, "create") as recommender:
        log.info("The demo has real films, and synthetic users and ratings.")
        _log_notes([recommender.load_ratings(RATINGS).lines()[1], recommender.load_items(FILMS).lines()[1]])
        log.info("To be quick, it builds the plain model. On your own log, `build` fits a score: --similarity auto.")
        _log_notes(recommender.build(similarity="balanced", **options).lines())
        log.info("\nA backtest on the last fifth of the ratings:")
        results = recommender.evaluate(**options)
        if output.format == "table":
            _print_list(tables.select_columns(results, ["name", "precision", "recall", "ndcg", "coverage"]), output)
        _log_verdicts(results)
        log.info("\nThe top 10 for user %s, who likes science fiction:", EXAMPLE_USER)
        _print_list(recommender.recommend(EXAMPLE_USER, why=True), output)
    next_steps = (f"  {_format_command_line(arguments, common)}" for arguments in DEMO_NEXT_STEPS)
    log.info("\nTry next:\n%s", "\n".join(next_steps))


@register_command(without=("model",))
def load(
    common: CommonOptions,
    kind: Annotated[str, Argument(metavar="ratings|clicks|items|impressions", help="The table to load into.")],
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="Files, globs or postgresql:// addresses; - is standard input."),
    ] = None,
    **options: Any,
) -> None:
    """Append ratings, clicks, items or impressions from text, Parquet, JSON Lines, xlsx, SQLite or PostgreSQL.

    Example: itemcf-db load ratings ratings.csv
    """
    if not files and not options.get("query"):
        raise OptionError("Name a file to load, such as `itemcf-db load ratings ratings.csv`, or give --query.")
    with open_recommender(common, "create") as recommender:
        _log_notes(recommender.load(kind, files or [], **options).lines())  # type: ignore[arg-type]


@register_command()
def build(
    common: CommonOptions,
    strict: Annotated[bool, Option("--strict", help="Fail if a similarity is not finite.")] = False,
    check: Check = None,
    **options: Any,
) -> None:
    """Build a model. Most logs need no options: the default fits a score to your data.

    Options change the model's stored settings. With --similarity, the others start from their defaults.

    Example: itemcf-db build
    """
    with open_recommender(common, "write") as recommender:
        _log_notes(recommender.build(strict=strict, check=check, **options).lines())


@register_command(prints_rows=True)
def recommend(
    common: CommonOptions,
    user: User = None,
    items: Annotated[
        list[str] | None,
        Option("--item", metavar="ID", help="An item of the current visit or cart. Repeat it, oldest first."),
    ] = None,
    n: Length = 10,
    why: Why = False,
    **options: Any,
) -> None:
    """Show the top items for a user, for a visit or cart, for both, or with neither for a new user.

    Example: itemcf-db recommend --user 42
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        _print_list(recommender.recommend(user, items, n, why=why, **options), output)


@register_command(prints_rows=True)
def recommend_page(
    common: CommonOptions,
    user: User = None,
    rows: Annotated[
        list[str] | None,
        Option(
            "--row", metavar="JSON", help="A row's model, items, anonymous, n and list rules. Repeat it, top first."
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option("--exclude", metavar="ID", help="List this item in no row. Repeatable.")
    ] = None,
    why: Why = False,
    **options: Any,
) -> None:
    """Show several lists for one page, with no item twice.

    Example: itemcf-db recommend-page --user 42 --row '{"items": [50], "n": 4}' --row '{"n": 4}'
    """
    output = _pop_output_options(options)
    page_rows = [parse_option("row", json.loads, row) for row in rows or []]
    with open_recommender(common) as recommender:
        _print_list(recommender.recommend_page(user, page_rows, exclude=exclude, why=why, **options), output)


@register_command(prints_rows=True)
def similar(common: CommonOptions, item: Item = None, user: User = None, n: Length = 10, **options: Any) -> None:
    """Show the items most similar to an item, or the users most similar to a user.

    Example: itemcf-db similar --item 50
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        _print_list(recommender.similar(item, user, n, **options), output)


@register_command(prints_rows=True)
def predict(
    common: CommonOptions,
    user: User = None,
    item: Item = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="A file of users and items.")] = None,
    **options: Any,
) -> None:
    """Predict a user's rating of an item, or of each pair in a file.

    Example: itemcf-db predict --user 42 --item 1
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        _print_list(recommender.predict(user, item, pairs=pairs, **options), output)


@register_command(prints_rows=True)
def explain(common: CommonOptions, user: User = None, item: Item = None, **options: Any) -> None:
    """Show each signal's total and the parts of a user's score for an item, or why it has none.

    Example: itemcf-db explain --user 42 --item 1
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        explanation = recommender.explain(user, item, **options)
    signal_totals = tables.build_signal_totals(explanation)
    if output.format == "table" and signal_totals.rows:
        print_rows(signal_totals, output)
        print()
    _print_list(explanation, output)


@register_command(prints_rows=True)
def score(
    common: CommonOptions,
    pairs: Annotated[str, Option(metavar="FILE", help="A file of users and items; - is standard input.")],
    signals: Annotated[bool, Option("--signals", help="Add a column for each part of the score.")] = False,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write a .csv, .tsv, .parquet, .jsonl or .json file, which is quicker.")
    ] = None,
    **options: Any,
) -> None:
    """Show the ranking score of each pair of a user and an item in a file.

    Example: itemcf-db score --pairs candidates.csv --signals
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        if out is None:
            print_rows(recommender.score(pairs, signals=signals, **options), output)
        else:
            row_count = recommender.score(pairs, signals=signals, out=out, escape_ids=output.escape_ids, **options)
            _log_notes([f"Wrote {row_count:,} rows to {out}."])


@register_command(prints_rows=True)
def audience(
    common: CommonOptions,
    item: Item = None,
    n: Length = 200,
    repeats: Annotated[int, Option(metavar="N", help="Allow up to this many users who have had the item.")] = 0,
    **options: Any,
) -> None:
    """Show the users who are most likely to interact with an item.

    Example: itemcf-db audience --item 98 -n 20
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        print_rows(recommender.audience(item, n, repeats=repeats, **options), output)


@register_command(prints_rows=True, without=("format",))
def export(
    common: CommonOptions,
    what: Annotated[str, Argument(metavar="recommendations|neighbors|submission", help="What to write.")],
    out: Annotated[
        str, Argument(metavar="OUT", help="A .csv, .tsv, .parquet, .jsonl or .json file; - is CSV on standard output.")
    ],
    table: Annotated[
        str | None, Option(metavar="NAME", help="Replace this table of OUT, a SQLite file or a postgresql:// address.")
    ] = None,
    n: Annotated[
        int | None, Option("-n", "--n", metavar="N", help="The length of a list: 10; 5 in a submission; all neighbors.")
    ] = None,
    users: Annotated[str | None, Option(metavar="FILE", help="Only these users: a list of ids, or a raw log.")] = None,
    why: Why = False,
    **options: Any,
) -> None:
    """Write every user's list, the neighbors, or a news contest's submission to a file or a database table.

    Example: itemcf-db export recommendations lists.csv
    """
    with open_recommender(common) as recommender:
        row_count = recommender.export(what, out, n, table=table, users=users, why=why, **options)  # type: ignore[arg-type]
    destination = "standard output" if out == "-" else redact_passwords(out)
    _log_notes([f"Wrote {row_count:,} rows to {f'the table {table} of ' if table else ''}{destination}."])


@register_command(prints_rows=True)
def evaluate(common: CommonOptions, n: Length = 10, **options: Any) -> None:
    """Test a model on held-out events, beside the baselines. The built model does not change.

    Example: itemcf-db evaluate --similarity cosine --similarity balanced
    """
    output = _pop_output_options(options)
    with open_recommender(common, "write") as recommender:
        results = recommender.evaluate(n, **options)
    print_rows(tables.build_metrics_table(results) if output.format == "table" else results, output)
    _log_verdicts(results)


@register_command(prints_rows=True)
def tune(common: CommonOptions, n: Length = 10, check: Check = None, **options: Any) -> None:
    """Search settings on a validation split, and build the best. Model options that you give stay fixed.

    Example: itemcf-db tune --trials 20
    """
    output = _pop_output_options(options)
    with open_recommender(common, "write") as recommender:
        trials = recommender.tune(n, check=check, **options)
    best = trials.to_records()[0]
    build_command = _format_command_line(f"build {best['settings']}", common)
    log.info(
        "The best of %d trials has %s@%d %.4f on validation.",
        len(trials.rows),
        best["metric"],
        n,
        best["score"],
    )
    if output.format == "table":
        summary = tables.select_columns(trials, ["trial", "score", "coverage", "settings"])
        print_rows(Table(summary.columns, summary.rows[:MAX_PRINTED_TRIALS]), output)
        print(f"\n{escape_control_characters(build_command)}")
    else:
        print_rows(trials, output)
        _log_notes([build_command])
    log.info("To test it on the rows that the search never saw, run `evaluate` with the same split options.")


@register_command(without=("model",))
def assign_variant(
    common: CommonOptions,
    user: Annotated[str, Option("--user", metavar="ID", help="A user's id.")],
    experiment: Annotated[str, Option(metavar="NAME", help="The name of the experiment.")],
    variants: Annotated[
        list[str], Option("--variant", metavar="NAME", help="A variant. Repeat it for each, always in one order.")
    ],
) -> None:
    """Show the stable pseudorandom variant of a user in an experiment.

    Example: itemcf-db assign-variant --user 42 --experiment homepage --variant control --variant new
    """
    with open_recommender(common) as recommender:
        print(escape_control_characters(recommender.assign_variant(user, experiment, variants)))


@register_command(prints_rows=True, without=("model",))
def experiment(
    common: CommonOptions,
    name: Annotated[str, Option("--name", metavar="NAME", help="The name of the experiment.")],
    control: Annotated[
        str | None, Option(metavar="NAME", help="The variant to compare with. Default: control, or else the first.")
    ] = None,
    variants: Annotated[
        list[str] | None,
        Option("--variant", metavar="NAME", help="The list given to assign-variant, to check the split. Repeat it."),
    ] = None,
    attribution_window: Annotated[
        str | None, Option(metavar="DURATION", help="The longest delay from an impression to its event. Default: 7d.")
    ] = None,
    **options: Any,
) -> None:
    """Compare the click rate and the revenue per user of an experiment's variants.

    Example: itemcf-db experiment --name homepage
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        results = recommender.experiment(
            name, control=control, variants=variants, attribution_window=attribution_window, **options
        )
    print_rows(tables.select_columns(results, EXPERIMENT_COLUMNS) if output.format == "table" else results, output)
    _log_notes(lift.format_verdict() for lift in list_lifts(results.to_records()))


@register_command(prints_rows=True, without=("model",))
def sql(
    common: CommonOptions,
    query: Annotated[str, Argument(metavar="QUERY", help="The SQL to run; - reads it from standard input.")],
    write: Annotated[bool, Option("--write", help="Let it change the database.")] = False,
    **options: Any,
) -> None:
    """Run your own SQL on the database.

    Example: itemcf-db sql "FROM neighbors LIMIT 5"
    """
    output = _pop_output_options(options)
    query = sys.stdin.read() if query == "-" else query
    with open_recommender(common, "create" if write else "read") as recommender:
        print_rows(recommender.sql(query, write=write, **options), output, round_floats=False)


@register_command(prints_rows=True, without=("model",))
def models(
    common: CommonOptions,
    drop: Annotated[str | None, Option(metavar="NAME", help="Remove this model. The events stay.")] = None,
    rollback: Annotated[
        str | None, Option(metavar="NAME", help="Return this model to its previous build. The events stay.")
    ] = None,
    **options: Any,
) -> None:
    """Show the models of the file, remove one, or roll one back.

    Example: itemcf-db models
    """
    output = _pop_output_options(options)
    with open_recommender(common, "read" if drop is None and rollback is None else "write") as recommender:
        print_rows(recommender.models(drop=drop, rollback=rollback), output)


@register_command(prints_rows=True)
def info(common: CommonOptions, **options: Any) -> None:
    """Show the counts, the model's settings, when it was built, and the events since.

    Example: itemcf-db info
    """
    output = _pop_output_options(options)
    with open_recommender(common) as recommender:
        table = recommender.info()
    print_rows(tables.build_info_table(table) if output.format == "table" else table, output)


@register_command()
def report(
    common: CommonOptions, out: Annotated[str, Argument(metavar="OUT", help="The .html file to write.")], **options: Any
) -> None:
    """Write one self-contained page on the data, the model and its baselines.

    Example: itemcf-db report report.html
    """
    with open_recommender(common) as recommender:
        recommender.report(out, **options)
    _log_notes([f"Wrote {out}."])


@register_command()
def serve(
    common: CommonOptions,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="The address to listen on. The API has no authentication.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="NUMBER", help="The port to listen on; 0 picks a free one.")] = 8000,
    **options: Any,
) -> None:
    """Serve a read-only JSON API from a snapshot that follows the database.

    Example: itemcf-db serve --port 8000
    """
    where = options.pop("where", None)
    boost = options.pop("boost", None)
    with PlainRecommender(common.db, snapshot=True, **options) as recommender, suppress(KeyboardInterrupt):
        recommender.model(common.model).serve(host, port, where=where, boost=boost)


@register_command(without=("model",))
def forget(
    common: CommonOptions,
    user: Annotated[list[str], Option("--user", metavar="ID", help="The user to erase. Repeat it to give several.")],
    **options: Any,
) -> None:
    """Erase a user from the events, from every model, and from the file's bytes.

    Example: itemcf-db forget --user 7
    """
    with open_recommender(common, "write") as recommender:
        deleted_count = recommender.forget(user, **options)
    log.info(f"Deleted {deleted_count:,} rows." if deleted_count else "No row belongs to that user.")
