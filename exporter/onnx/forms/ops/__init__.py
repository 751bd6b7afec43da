"""Forms, by family. `../table.py` says how to write one."""
