"""A net for inputs of fixed shapes, in SSA form, and the passes that simplify it."""
