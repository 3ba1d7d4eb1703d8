"""Sources, the exact mean and distribution of ζ, and Monte Carlo estimates."""
