"""Elementwise maths: special functions, and the terms of ζ with their derivatives."""
