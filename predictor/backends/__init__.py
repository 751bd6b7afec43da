"""The ways to run a net."""
