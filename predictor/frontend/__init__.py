"""From a net to a graph."""
