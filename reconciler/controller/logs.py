"""Log lines as text for people or as JSON for machines. Either way, one record is one line."""

import logging

import orjson

from reconciler.api.base import timestamp
from reconciler.controller import kopf_adapter

_FIELDS = ("set", "cluster", "revision", "reason")


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in record.message)
        return f"{timestamp(record.created)} {record.levelname:<7} {text}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": timestamp(record.created),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        line |= {name: value for name in _FIELDS if (value := getattr(record, name, None))}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def _worth_telling(record: logging.LogRecord) -> bool:
    error, message = record.exc_info[1] if record.exc_info else None, record.getMessage()
    # uvloop calls it fatal when TLS data arrives as we hang up. The request has had its own error.
    if isinstance(error, RuntimeError) and "the handler is closed" in str(error):
        return not message.startswith("Fatal error on SSL protocol")
    return not kopf_adapter.is_noise(record)


def configure(level: str, format_: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format_ == "json" else _Text())
    handler.addFilter(_worth_telling)
    # Libraries stay at warnings whatever the level: their debug lines can hold the bodies of requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("reconciler").setLevel(level.upper())
    kopf_adapter.quieten(debug=level == "debug")
