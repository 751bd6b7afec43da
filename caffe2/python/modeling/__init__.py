"""Parameters and their first values."""
