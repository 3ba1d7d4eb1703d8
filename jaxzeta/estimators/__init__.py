"""ζ of count vectors, its cross-validated variant, and prior fitting."""
