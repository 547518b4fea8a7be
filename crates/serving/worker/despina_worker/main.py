"""The worker's two loops: commands on the main thread, and all else on another."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from . import forks, process
from .channel import Channel
from .errors import report, summary
from .link import link

if TYPE_CHECKING:
    from .instance import Instance


def main() -> None:
    commands, side = process.attach()
    _restore_library_path()
    try:
        import triton_python_backend_utils

        from .instance import Instance
    except ImportError as error:
        advice = f"{sys.executable} cannot import NumPy, which every Python model needs"
        commands.write({"error": f"{advice}: {summary(error)}"})
        return
    # Triton's native half, which some libraries import for its types.
    sys.modules["c_python_backend_utils"] = triton_python_backend_utils

    instance = Instance(commands)
    forks.welcome(_take)
    threading.Thread(target=_listen, args=(side, instance), daemon=True).start()
    try:
        while _obey(commands, instance):
            pass
        # A daemon thread that the interpreter's exit stops must not take the lock with it.
        with link.lock:
            link.channel = None
    except (EOFError, ConnectionError):
        process.abandon()
    except SystemExit as request:
        # An orderly exit would wait for the model's threads, with its requests unanswered.
        if not isinstance(request.code, (int, type(None))):
            print(request.code, file=sys.stderr)
        os._exit(request.code if isinstance(request.code, int) else int(bool(request.code)))


def _restore_library_path() -> None:
    """The environment's libraries are for this interpreter, not for programs that it starts."""
    original = os.environ.pop("DESPINA_LD_LIBRARY_PATH", None)
    if original:
        os.environ["LD_LIBRARY_PATH"] = original
    elif original is not None:
        del os.environ["LD_LIBRARY_PATH"]


def _obey(commands: Channel, instance: Instance) -> bool:
    """Carries out one command and reports on it. False after the last."""
    kind, arguments = commands.read()
    payload: list[Any] = []
    if kind == "execute":
        outcome = instance.execute(arguments[0], arguments[1], payload)
    else:
        try:
            outcome = getattr(instance, kind)(**arguments)
        except BaseException as error:
            outcome = {"error": report(error)}
    outcome["after"] = link.written
    commands.write(outcome, payload)
    return kind != "finalize"


def _take(kind: str, content: Any) -> None:
    from . import calls

    (link.take_answer if kind == "answer" else calls.take_response)(*content)


def _listen(side: Channel, instance: Instance) -> None:
    from . import response

    def probe() -> None:
        is_ready = instance.is_ready()
        with link.lock:
            if link.channel:
                link.tell({"ready": is_ready})

    try:
        while True:
            kind, content = side.read()
            if kind == "probe":
                # On a thread of its own, as `is_ready` may wait for an answer from this one.
                threading.Thread(target=probe, daemon=True).start()
                continue
            if kind == "response":
                content[1] = response.receive(content[1], side)
            if not forks.pass_on(kind, content):
                _take(kind, content)
            # Or a large response would stay in memory until the next message.
            del content
    except (EOFError, ConnectionError):
        pass
    except BaseException as error:
        print(report(error), file=sys.stderr)
    process.abandon()
