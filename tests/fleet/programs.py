"""Starts the real programs that `cargo xtask fleet` installs, on loopback."""

import contextlib
import http.client
import subprocess
from pathlib import Path

from serving_harness import http_request, wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/despina"


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def answers(address, path):
    try:
        return http_request(address, path).status == 200
    except (OSError, http.client.HTTPException):
        return False


@contextlib.contextmanager
def running(folder, command, is_up, **options):
    """Its log goes into `folder`."""
    log = folder / f"{Path(command[0]).name}.log"
    with (
        log.open("ab") as sink,
        subprocess.Popen(command, stdout=sink, stderr=sink, cwd=folder, **options) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or is_up())
            assert process.poll() is None, log.read_text()[-3000:]
            yield process
        finally:
            process.kill()
