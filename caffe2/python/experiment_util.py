"""A log of a training run: a file of comma-separated values in the working folder."""

import logging
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any


class ExternalLogger:
    """The base class of additional log destinations."""

    def set_runtime_args(self, runtime_args: dict[str, Any]) -> None:
        raise NotImplementedError

    def log(self, log_dict: dict[str, Any]) -> None:
        raise NotImplementedError


class ModelTrainerLog:
    def __init__(
        self,
        expname: str,
        runtime_args: Any,
        external_loggers: Sequence[ExternalLogger] | None = None,
    ) -> None:
        self.experiment_id = f"{expname}_{time.strftime('%Y%m%d_%H%M%S')}"
        self.filename = f"{self.experiment_id}.log"
        self.external_loggers = list(external_loggers or ())
        self.headers: list[str] | None = None
        self.start_time = self.last_time = time.time()
        self.last_input_count = 0
        self.logstr(f"# {runtime_args}")
        for logger in self.external_loggers:
            given = runtime_args if isinstance(runtime_args, dict) else vars(runtime_args)
            where = {"experiment_id": self.experiment_id, "hostname": socket.gethostname()}
            logger.set_runtime_args(given | where)

    def logstr(self, line: str) -> None:
        with open(self.filename, "a", encoding="utf-8") as file:
            print(line, file=file)
        logging.getLogger("experiment_logger").info(line)

    def log(self, input_count: int, batch_count: int, additional_values: Mapping[str, Any]) -> None:
        """Add a row. The counts are totals since the start."""
        now = time.time()
        seconds, inputs = now - self.last_time, input_count - self.last_input_count
        self.last_time, self.last_input_count = now, input_count
        row = {
            "time_spent": seconds,
            "cumulative_time_spent": now - self.start_time,
            "input_count": inputs,
            "cumulative_input_count": input_count,
            "cumulative_batch_count": batch_count,
            "inputs_per_sec": inputs / seconds if seconds > 0 else 0.0,
            **{name: additional_values[name] for name in sorted(additional_values)},
        }
        if self.headers is None:
            self.headers = list(row)
            self.logstr(",".join(self.headers))
        self.logstr(",".join(map(str, row.values())))
        for logger in self.external_loggers:
            try:
                logger.log(row)
            except Exception:
                logging.getLogger("experiment_logger").exception("an external logger failed")
