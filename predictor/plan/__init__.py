"""From a graph to a plan: the list of kernel calls that the native back end runs and C prints."""
