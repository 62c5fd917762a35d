"""Runs a program on a pseudo-terminal and reads its screen, for benchmarks and tests."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time

import pyte

from chakra_tui.ui.state.store import FOLDER_VARIABLE

APP = [sys.executable, "-m", "chakra_tui"]


class Terminal:
    def __init__(self, command, size=(80, 24), stdin=None, **environment):
        self.master, self.slave = pty.openpty()
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self.received, self._parsed = b"", 0
        self.resize(*size)
        self.settings = termios.tcgetattr(self.slave)
        unset = ("LC_ALL", "LC_CTYPE", "NO_COLOR", "COLORTERM", "COLUMNS", "LINES")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        self._state = tempfile.TemporaryDirectory()
        usual = {"TERM": "xterm-256color", "LANG": "C.UTF-8", FOLDER_VARIABLE: self._state.name}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self.slave if stdin is None else stdin,
            stdout=self.slave,
            stderr=self.slave,
            env=inherited | usual | environment,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
        self._state.cleanup()

    def resize(self, columns, lines):
        self._screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def send(self, keys):
        os.write(self.master, keys.encode())

    def read(self, timeout):
        """Whatever arrives first within the time."""
        data = (
            os.read(self.master, 1 << 16)
            if select.select([self.master], [], [], timeout)[0]
            else b""
        )
        self.received += data
        return data

    def drain(self, seconds):
        """All that arrives within the time."""
        start, deadline = len(self.received), time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.read(left)
        return self.received[start:]

    @property
    def text(self):
        self._stream.feed(self.received[self._parsed :])
        self._parsed = len(self.received)
        return "\n".join(self._screen.display)

    def until(self, condition, timeout=60):
        deadline = time.perf_counter() + timeout
        while not condition():
            if time.perf_counter() > deadline:
                raise TimeoutError(self.text)
            self.read(0.02)
        return time.perf_counter()

    def shows(self, words, timeout=60):
        return self.until(lambda: words in self.text, timeout)

    def receives(self, data, since=0):
        """When these bytes arrive. Unlike `shows`, it adds no time of its own."""
        return self.until(lambda: data in self.received[since:])

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        return self.process.returncode
