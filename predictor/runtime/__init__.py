"""The back ends: what runs a net, a graph or a plan."""
