"""The netbrew command. Each subcommand has a module."""
