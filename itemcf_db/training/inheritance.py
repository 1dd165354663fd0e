"""How the model options of a call combine with a model's stored settings."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from itemcf_db.catalog import models
from itemcf_db.database.executor import Database
from itemcf_db.errors import OptionError
from itemcf_db.messages import Option
from itemcf_db.options.model import ModelSettings, ResetOptions, find_plain_model_options
from itemcf_db.training.similarity import measures


def resolve_settings(db: Database, model_name: str, options: Mapping[str, Any]) -> ModelSettings:
    """Apply `options` to the stored settings. With `similarity`, or for a new model, apply them to the defaults."""
    merged = merge_options(db, model_name, options)
    try:
        return ModelSettings(**merged)
    except OptionError as error:
        has_inherited_options = merged.keys() != ModelSettings.select_options(options).keys()
        if not has_inherited_options:
            raise
        raise OptionError(
            t"{error} Options change the model's stored settings. To start from the defaults, add "
            t"{Option('similarity', 'auto')} or {Option('similarity', 'balanced')}; "
            t"to remove one setting, use {Option('reset')}."
        ) from None


def merge_options(db: Database, model_name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of the merged settings, each parsed, but not yet validated together."""
    requested = ModelSettings.parse_options(options)
    reset_names = ResetOptions.from_options(options).reset
    stored_model = None if "similarity" in requested else models.read_model(db, model_name)
    if not stored_model:
        return requested
    inherited = _read_explicit_options(db, stored_model.settings)
    inherited = {name: value for name, value in inherited.items() if name not in reset_names}
    if stored_model.settings.is_auto and find_plain_model_options(requested):
        del inherited["similarity"]  # As in a first build, such an option selects the plain model.
    return inherited | {name: _merge_value(inherited.get(name), value) for name, value in requested.items()}


def _read_explicit_options(db: Database, stored: ModelSettings) -> dict[str, Any]:
    """Return `stored` as a dict, with None for each derived default, so that the value is derived again."""
    try:
        defaults = measures.derive_defaults(stored, measures.find_measure(db, stored.similarity))
    except OptionError:  # The measure's macro was dropped. `build` reports that, and `tune` can replace the model.
        return asdict(stored)
    return asdict(stored) | {name: None for name, default in defaults.items() if getattr(stored, name) == default}


def _merge_value(inherited: Any, requested: Any) -> Any:
    """`params`, `event_weight` and `signals` add to the stored entries. An empty collection clears them."""
    if inherited and requested and isinstance(requested, dict):
        return inherited | requested
    if inherited and requested and isinstance(requested, tuple) and isinstance(requested[0], str):
        return (*requested, *inherited)  # A .sql file is installed before the stored name of its signal is resolved.
    return requested
