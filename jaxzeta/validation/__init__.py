"""Argument checks, limits and the diagnosis of invalid rows."""
