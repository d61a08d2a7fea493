"""One line per record, as text or JSON. Fields passed as `extra={"fields": {...}}` become keys in JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from nrt_operator.settings.base import ServiceSettings
from nrt_operator.text.printable import printable

report = logging.getLogger("nrt_operator.report")
"""The logger for results, which go to stdout."""


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname:<7} {printable(record.getMessage())}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": _time(record), "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "fields", {}))


def configure_logs(settings: ServiceSettings) -> None:
    formatter = _Json() if settings.log_format == "json" else _Text()
    for logger, stream in ((logging.getLogger(), sys.stderr), (report, sys.stdout)):
        handler = logging.StreamHandler(stream)
        handler.setFormatter(formatter)
        logger.handlers = [handler]
    report.propagate = False
    report.setLevel(logging.INFO)
    logging.getLogger("nrt_operator").setLevel(settings.log_level.upper())
    # kopf logs each retry of each watch; `Health` says the same once.
    logging.getLogger("kopf").setLevel(logging.INFO if settings.log_level == "debug" else logging.CRITICAL)
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    logging.captureWarnings(capture=True)
