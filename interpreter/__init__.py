"""The reference semantics: what each operator means, in numpy and scipy."""
