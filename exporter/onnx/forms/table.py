"""The table of forms.

A form is a function with the operator's name. It takes the operator's inputs as the importer's
values and, decoded as the interpreter decodes them, the keywords that it names. It may use other
operators that have forms. For a case that it cannot express, it raises `Unsupported`.
"""

from exporter.onnx.tables import Table

forms = Table("exporter.onnx.forms.ops")
