"""Translations of operators into nodes, with one module for each family."""
