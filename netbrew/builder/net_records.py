"""A net's inputs and outputs as records, those of `caffe2.python.schema`."""

from collections.abc import Mapping
from typing import Any

from netbrew.builder.net_blobs import NetBlobs
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import name_scope, require


class NetRecords(NetBlobs):
    _input_record: Any = None
    _output_record: Any = None

    def input_record(self) -> Any:
        return self._input_record

    def output_record(self) -> Any:
        return self._output_record

    def set_input_record(self, input_record: Any) -> Any:
        """Declare its blobs as inputs. If it has none, it gets new ones under the net's name."""
        if not input_record.has_blobs():
            with name_scope(self.Name()):
                input_record = input_record.with_new_blobs(self)
        _check_same_blobs(self._input_record, input_record)
        self._declare(n for n in _names(input_record) if not self.is_external_input(n))
        self._input_record = input_record
        return input_record

    def set_output_record(self, record: Any) -> None:
        _check_same_blobs(self._output_record, record)
        self._declare_outputs(record)

    def AppendOutputRecordField(self, field_name: str, record: Any) -> None:
        require(self._output_record is not None, "the net has no output record to add to")
        self._declare_outputs(self._output_record + type(self._output_record)((field_name, record)))

    def _declare_outputs(self, record: Any) -> None:
        declared = set(self._proto.external_output)
        self.AddExternalOutput(*(n for n in dict.fromkeys(_names(record)) if n not in declared))
        self._output_record = record

    def _copy_records(self, source: "NetRecords", names: Mapping[str, str]) -> None:
        self._input_record, self._output_record = (
            record.with_blobs([BlobReference(names.get(n, n), self) for n in _names(record)])
            if record
            else None
            for record in (source._input_record, source._output_record)
        )


def _names(record: Any) -> list[str]:
    return list(map(str, record.field_blobs()))


def _check_same_blobs(old: Any, new: Any) -> None:
    require(
        old is None or set(_names(old)) == set(_names(new)), "the net has such a record already"
    )
