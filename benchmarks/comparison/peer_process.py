"""A running peer, which waits without using the processor while the other sides are timed."""

import contextlib
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from programs import IS_PACKED, ROOT, Command, ComparisonError, compiler

POLL_SECONDS = 0.05
MOST_POLLS = 200


class PeerProcess:
    """The other end of the exchange that peers.py describes."""

    def __init__(self, process: subprocess.Popen[str], label: str) -> None:
        self._process = process
        self._label = label

    def receive(self) -> Any:
        """The peer's next line. Returns once the peer is idle."""
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise ComparisonError(f"this command ended with status {self._process.wait()}: {self._label}")
        self._wait_until_idle()
        return json.loads(line)

    def measure(self, seconds: float) -> Any:
        assert self._process.stdin
        # If the peer has died, receive says so.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{seconds}\n".encode())
        return self.receive()

    def _processor_ticks(self) -> list[str]:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return fields[11:13]  # utime and stime

    def _wait_until_idle(self) -> None:
        """A thread pool spins for a while after its last job, which would slow the next side."""
        for _ in range(MOST_POLLS):
            before = self._processor_ticks()
            time.sleep(POLL_SECONDS)
            if self._processor_ticks() == before:
                return
        raise ComparisonError(f"this command keeps the processor busy while it waits: {self._label}")


@contextlib.contextmanager
def start_peer(command: Command, threads: int, kept_cache: Path | None) -> Iterator[PeerProcess]:
    """The peer gets Reel's compiler, and empty caches unless it has a `kept_cache`. Its errors go to the terminal."""
    with tempfile.TemporaryDirectory(prefix="reel-peer-") as empty:
        cache = str(kept_cache or empty)
        settings = {
            "TMPDIR": cache,
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "OMP_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": str(threads),
        }
        if not IS_PACKED:
            settings["CXX"] = str(compiler())
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True) as peer:
            try:
                yield PeerProcess(peer, shlex.join(map(str, command)))
            finally:
                # The end of its input would end it too, but only after it has compiled, and unloaded its libraries.
                peer.terminate()
