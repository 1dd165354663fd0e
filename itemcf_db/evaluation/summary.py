"""The text of an evaluation: the columns `split` and `verdict`, and the warnings about an unsuitable split."""

import os
from dataclasses import replace

from itemcf_db.evaluation.results import ABLATED_RULES, ResultRow, format_ablation_name
from itemcf_db.evaluation.splits import Fold
from itemcf_db.options.evaluation import SplitOptions
from itemcf_db.options.rules import ListRules
from itemcf_db.progress import log
from itemcf_db.training.report import HIGH_REPEAT_SHARE

DEFAULT_ROW_NAME = "model"  # The name of the model's row, if only one model is evaluated.
HIGH_COLD_USER_SHARE = 0.5


def format_split(options: SplitOptions, rules: ListRules, first_fold: Fold) -> str:
    """Return the flags that reproduce the split and the list rules, and the first cutoff if there is one."""
    if options.test is not None and not isinstance(options.test, str | os.PathLike):
        options = replace(options, test="(a table)")
    parts = [options.format_command_line(), rules.format_command_line()]
    flags = " ".join(part for part in parts if part)
    if first_fold.cutoff:
        return f"{flags} (testing from {first_fold.cutoff:%Y-%m-%d %H:%M:%S})"
    return flags


def format_verdict(row: ResultRow, rows_by_name: dict[str, ResultRow]) -> str:
    """Compare the model of `row` with the best baseline, and with itself without each ablated rule."""
    sentences = [_format_baseline_comparison(row, rows_by_name)]
    for rule in ABLATED_RULES:
        ablation_row = rows_by_name.get(format_ablation_name(row["name"], rule))
        if ablation_row:
            sentences.append(_format_ablation(rule, row[row["metric"]], ablation_row[row["metric"]]))
    return " ".join(sentences)


def format_competitor_comparison(model_name: str, gain: ResultRow) -> str:
    """Compare a competitor with the model `model_name`. `gain` is its row of cf_work.compare_to_baseline."""
    model = "the model" if model_name == DEFAULT_ROW_NAME else model_name
    return f"It {_format_outcome(gain)} {model} {_format_gain_interval(gain)}."


def warn_about_cold_users(row: ResultRow, options: SplitOptions) -> None:
    cold_user_share = row["users_cold"] / row["users_tested"]
    if cold_user_share > HIGH_COLD_USER_SHARE and not options.replay and options.split != "basket":
        log.warning(
            "%s of the tested users have no training events, so their lists contain only popular items. If user ids "
            "are session ids, test next-click prediction with --replay visit or --split last. "
            "--no-cold tests only the users with training events.",
            f"{cold_user_share:.0%}",
        )


def warn_about_fit_objective(options: SplitOptions) -> None:
    """Warn if the split does not measure what a model with `fit_for="returns"` is fitted for."""
    if options.split == "last":
        alternative = "--fit-for last"
    elif options.split not in ("time", "basket"):
        alternative = "a plain model, such as --similarity balanced,"
    else:
        return
    log.warning(
        "The score is fitted for users who return after the last event, but this split measures a different task. "
        "Try %s or `tune` with the same split options.",
        alternative,
    )


def warn_about_excluded_repeats(repeat_share: float, options: SplitOptions, rules: ListRules) -> None:
    if repeat_share >= HIGH_REPEAT_SHARE and not rules.repeats and options.test is None:
        log.warning(
            "%s of the held-out user-item pairs are also in the training set, and this test excludes them. If lists "
            "may contain seen items, add --repeats 10, or --repeats 5 to reserve slots for unseen items.",
            f"{repeat_share:.0%}",
        )


def _format_baseline_comparison(row: ResultRow, rows_by_name: dict[str, ResultRow]) -> str:
    subject = "The model" if row["name"] == DEFAULT_ROW_NAME else row["name"]
    if row.get("gain") is None:
        rmse_clause = f", with an RMSE of {row['rmse']:.4f}" if "rmse" in row else ""
        return f"{subject} only predicts ratings{rmse_clause}; it has no lists to compare with the baselines."

    metric = row["metric"]
    baseline = row["best_baseline"]
    scores = f"{metric}@{row['n']} {row[metric]:.4f} against {rows_by_name[baseline][metric]:.4f}"
    if row["gain_low"] is None:
        lowercase_subject = subject[0].lower() + subject[1:]
        return f"One user is too few to tell {lowercase_subject} from the best baseline, {baseline}: {scores}."

    return f"{subject} {_format_outcome(row)} the best baseline, {baseline}: {scores} {_format_gain_interval(row)}."


def _format_outcome(row: ResultRow) -> str:
    if row["gain_low"] > 0:
        return "beats"
    return "loses to" if row["gain_high"] < 0 else "cannot be told apart from"


def _format_gain_interval(row: ResultRow) -> str:
    return f"(95% interval of the gain: {row['gain_low']:+.4f} to {row['gain_high']:+.4f})"


def _format_ablation(rule: str, score: float, ablation_score: float) -> str:
    change_clause = f", so that rule changes it by {score / ablation_score - 1:+.1%}" if ablation_score else ""
    return f"Without {rule} it has {ablation_score:.4f}{change_clause}."
