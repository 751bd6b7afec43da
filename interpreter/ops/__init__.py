"""The operators, one module per family. The registry imports every module that is here."""
