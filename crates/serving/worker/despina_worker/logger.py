"""The server's log."""

from __future__ import annotations

import enum
import sys

from .link import link


class LogLevel(enum.IntEnum):
    INFO = 0
    WARNING = 1
    ERROR = 2
    VERBOSE = 3


class Logger:
    """The server's settings decide which levels are shown."""

    INFO = LogLevel.INFO
    WARNING = LogLevel.WARNING
    ERROR = LogLevel.ERROR
    VERBOSE = LogLevel.VERBOSE
    LogLevel = LogLevel

    @staticmethod
    def log(message: object, level: int = INFO) -> None:
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        if link.channel or link.relay:
            link.tell({"log": (LogLevel(level).name.lower(), text)})
        elif level != LogLevel.VERBOSE:
            print(text, file=sys.stderr)

    @staticmethod
    def log_info(message: object) -> None:
        Logger.log(message, LogLevel.INFO)

    @staticmethod
    def log_warn(message: object) -> None:
        Logger.log(message, LogLevel.WARNING)

    @staticmethod
    def log_error(message: object) -> None:
        Logger.log(message, LogLevel.ERROR)

    @staticmethod
    def log_verbose(message: object) -> None:
        Logger.log(message, LogLevel.VERBOSE)
