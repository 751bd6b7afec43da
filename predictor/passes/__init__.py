"""The optimiser's passes, each from a graph to a faster one."""
