"""Parameters and their initial values."""
