"""What a model is: messages, values and files. Nothing here runs a net."""
