"""Background work: one named, exclusive worker for each kind of job."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from textual.app import App

from chakra_tui.errors import TraceError
from chakra_tui.progress import Cancelled, Progress

T = TypeVar("T")


@dataclass
class Job:
    label: str
    fraction: float = 0.0
    cancelled: bool = False
    started: float = field(default_factory=time.monotonic)

    def report(self, fraction: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.fraction = fraction


class Jobs:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self.running: dict[str, Job] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.crashes: list[BaseException] = []
        self._threads: list[threading.Thread] = []

    def start(
        self,
        name: str,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        label: str = "",
        failed: Callable[[TraceError], object] | None = None,
        delay: float = 0.0,
    ) -> None:
        """`work` runs in a thread and `done` in the app. A job with a label shows its progress."""
        self.cancel(name)
        job = self.running[name] = Job(label)

        async def supervise() -> None:
            if delay:
                await asyncio.sleep(delay)
            result, error = (None, None) if job.cancelled else await self._in_thread(work, job)
            if job.cancelled:
                return
            del self.running[name]
            if error is None:
                done(result)  # type: ignore[arg-type]
            elif isinstance(error, TraceError):
                failed(error) if failed else self._app.notify(str(error), severity="error")
            else:
                # One failed job should not cost the user an open trace.
                self.crashes.append(error)
                self._app.notify(f"{name} failed: {error!r}", severity="error")
            if label:
                self.on_change()

        self._app.run_worker(supervise, name=name, group=name)  # type: ignore[arg-type]
        if label:
            self.on_change()

    async def _in_thread(
        self, work: Callable[[Progress], T], job: Job
    ) -> tuple[T | None, Exception | None]:
        """Textual's own threads are joined at exit; one blocked on a pipe would hold the app."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[tuple[T | None, Exception | None]] = loop.create_future()

        def run() -> None:
            result: tuple[T | None, Exception | None]
            try:
                result = work(job.report), None
            except Exception as error:
                result = None, error
            with suppress(RuntimeError):  # the app has gone
                loop.call_soon_threadsafe(deliver, result)

        def deliver(result: tuple[T | None, Exception | None]) -> None:
            if not outcome.done():
                outcome.set_result(result)

        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
        return await outcome

    def cancel(self, *names: str) -> None:
        for name in names:
            if job := self.running.pop(name, None):
                job.cancelled = True

    @property
    def visible(self) -> tuple[str, Job] | None:
        """The latest job that shows its progress."""
        return next(((n, job) for n, job in reversed(self.running.items()) if job.label), None)

    def shut_down(self, patience: float = 1.5) -> None:
        """Give cancelled jobs a moment to remove their partial output and stop their processes."""
        self.cancel(*self.running)
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
