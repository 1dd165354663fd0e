"""Fitting the weights of the signals on validation folds. Start at model_selection.py."""
