"""Pictures of nets, and of what they compute. None of them needs Graphviz."""
