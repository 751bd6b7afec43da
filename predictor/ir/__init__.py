"""The graph that a net is traced into: typed values, nodes and regions."""
