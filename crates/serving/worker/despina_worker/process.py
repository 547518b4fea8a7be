"""How the worker is tied to the server: its channels, its signals and its end."""

from __future__ import annotations

import array
import faulthandler
import fcntl
import os
import signal
import socket
from typing import NoReturn

from .channel import Channel
from .link import link

# A service manager sends these to every process. The server drains, and then ends its workers.
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def attach() -> tuple[Channel, Channel]:
    """The channels for commands and for all else, which arrive on standard input."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    faulthandler.enable()

    lifeline = socket.socket(fileno=os.dup(0))
    _, descriptors = receive_descriptors(lifeline, 2)
    _blank(0)
    _die_with(lifeline.detach())

    commands, side = map(Channel, descriptors)
    link.channel = side
    _keep_from_forks(commands, side)
    return commands, side


def receive_descriptors(source: socket.socket, count: int) -> tuple[bytes, list[int]]:
    """A short message, and the descriptors that came with it."""
    descriptors = array.array("i")
    message, attached, _, _ = source.recvmsg(32, socket.CMSG_SPACE(count * descriptors.itemsize))
    descriptors.frombytes(attached[0][2])
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return message, descriptors.tolist()


def abandon() -> NoReturn:
    """Ends this process and those that the model started, for the server is gone."""
    os.killpg(0, signal.SIGKILL)
    raise SystemExit


def _die_with(lifeline: int) -> None:
    """Has Linux kill this process group when the server's end of the socket closes.

    Unlike a watching thread, that needs no GIL. Unlike PR_SET_PDEATHSIG, it does not depend on
    which of the server's threads started us, and it reaches the model's own processes too.
    """
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _keep_from_forks(*channels: Channel) -> None:
    """A forked child must not speak on the channels, and `terminate` must be able to end it."""

    def release_signals() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)

    def in_child() -> None:
        if link.channel:
            link.channel = None
            for channel in channels:
                _blank(channel.fileno())
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
        release_signals()

    os.register_at_fork(
        before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS),
        after_in_parent=release_signals,
        after_in_child=in_child,
    )


def _blank(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, descriptor)
    os.close(null)
