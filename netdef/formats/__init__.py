"""The containers that models come in, one module each."""
