"""From a graph to a quicker one."""
