"""Run benchmark suites and print their tables. Without --data, also write them to docs/internals/benchmarks.md."""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks import (
    backtest,
    building,
    default_model,
    features,
    feeding,
    frames,
    loading,
    new_items,
    next_item,
    one_list,
    processes,
    quality,
    serving,
    shop,
    weight_sets,
)

RESULTS_PAGE = Path(__file__).parent.parent / "docs" / "internals" / "benchmarks.md"
END_MARKER = "<!-- end -->"
# Each suite returns Markdown. If it has parameters, the first one selects the data sets.
SUITES: dict[str, Callable[..., str]] = {
    "backtest": backtest.run_backtest,
    "news": quality.run_news,
    "next_item": next_item.run_next_item,
    "weight_sets": weight_sets.run_weight_sets,
    "headline": frames.run_headline,
    "measures": frames.run_measures,
    "shapes": frames.run_shapes,
    "default_model": default_model.run_default_model,
    "fitted_builds": building.run_fitted_builds,
    "later_builds": building.run_later_builds,
    "cluster": building.run_cluster,
    "one_list": one_list.run_one_list,
    "serving": serving.run_serving,
    "files": processes.run_files,
    "startup": processes.run_startup,
    "scale": processes.run_scale,
    "builds": features.run_builds,
    "commands": features.run_commands,
    "rules": features.run_rules,
    "prediction": features.run_prediction,
    "metrics": features.run_metrics,
    "csv_loading": loading.run_csv_loading,
    "file_forms": loading.run_file_forms,
    "purchases": shop.run_purchases,
    "next_basket": shop.run_next_basket,
    "nightly": shop.run_nightly,
    "shop_commands": shop.run_shop_commands,
    "feeding": feeding.run_feeding,
    "audiences": feeding.run_audiences,
    "new_items": new_items.run_new_items,
    "defaults": quality.run_defaults,
    "tuned": quality.run_tuned,
}


def parse_arguments() -> argparse.Namespace:
    suite_names = " ".join(SUITES)
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=list(SUITES), metavar="SUITE", help=f"Any of: {suite_names}. The default is all."
    )
    parser.add_argument("--data", nargs="+", metavar="NAME", help="Use only these data sets, and update no page.")
    arguments = parser.parse_args()
    for name in arguments.suites:
        if name not in SUITES:
            parser.error(f"Unknown suite {name}. Choose from: {suite_names}")
        if arguments.data and not inspect.signature(SUITES[name]).parameters:
            parser.error(f"The suite {name} does not accept --data.")
    return arguments


def format_start_marker(suite_name: str) -> str:
    return f"<!-- {suite_name} -->\n"


def update_results_page(suite_name: str, markdown: str) -> None:
    """Replace the text between the suite's markers, if the page has them."""
    before, start_marker, remainder = RESULTS_PAGE.read_text().partition(format_start_marker(suite_name))
    if start_marker:
        after = remainder[remainder.index(END_MARKER) :]
        RESULTS_PAGE.write_text(f"{before}{start_marker}{markdown}\n{after}")


def main() -> None:
    arguments = parse_arguments()
    duckdb.execute("SET enable_progress_bar = false")  # The progress bar would be printed between the tables.
    for name in arguments.suites:
        markdown = SUITES[name](arguments.data) if arguments.data else SUITES[name]()
        print(f"\n{format_start_marker(name)}{markdown}\n{END_MARKER}", flush=True)
        if not arguments.data:
            update_results_page(name, markdown)


if __name__ == "__main__":
    main()
