"""Erasing users."""
