"""A pool of worker processes, driven from the event loop.

Each worker has its own socket, so killing one can corrupt nothing that the others use, and a round trip
crosses no thread. Workers are forked from a server that has already loaded the libraries and kernels, so a
killed one is replaced in milliseconds.
"""

import asyncio
import logging
import multiprocessing
import socket
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from tildefit.errors import Problem
from tildefit.settings import Settings
from tildefit.worker.messages import Inbox, Message

_log = logging.getLogger("tildefit")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tildefit.worker.warm"])


@dataclass(eq=False)
class _Worker:
    process: BaseProcess
    channel: socket.socket

    async def ask(self, request: Message) -> Message:
        data, descriptors = request.encode()
        if (sent := socket.send_fds(self.channel, [data], descriptors)) < len(data):
            await asyncio.get_running_loop().sock_sendall(self.channel, data[sent:])
        return await self.receive()

    async def receive(self) -> Message:
        loop, inbox, number = asyncio.get_running_loop(), Inbox(), self.channel.fileno()
        reply: asyncio.Future[Message] = loop.create_future()

        def read() -> None:
            try:
                with suppress(BlockingIOError):
                    if not reply.done() and (message := inbox.add(*socket.recv_fds(self.channel, Inbox.SIZE, 1)[:2])):
                        reply.set_result(message)
            except (EOFError, OSError) as error:
                reply.set_exception(error)

        loop.add_reader(number, read)
        try:
            return await reply
        finally:
            loop.remove_reader(number)

    def kill(self) -> None:
        self.process.kill()
        self.channel.close()


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ready = asyncio.Event()
        # The worker that ran last goes first: its caches are warm.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._workers: set[_Worker] = set()
        self._hiring: set[asyncio.Task[None]] = set()
        self._waiting = 0

    def start(self) -> None:
        for _ in range(self.settings.workers):
            self._replace(None)

    def stop(self) -> None:
        for task in self._hiring:
            task.cancel()
        for worker in self._workers:
            worker.kill()

    async def run(self, request: Message) -> Message:
        """Cancelling this kills the worker that has the request."""
        while True:
            worker = await self._take()
            try:
                reply = await worker.ask(request)
            except BrokenPipeError:  # it died while it was idle
                self._replace(worker)
            except (EOFError, OSError) as error:
                self._replace(worker)
                detail = "The worker died while it ran this request, most likely for lack of memory."
                raise Problem("internal_error", detail) from error
            except BaseException:
                self._replace(worker)
                raise
            else:
                self._idle.put_nowait(worker)
                return reply

    async def _take(self) -> _Worker:
        if self._waiting >= self.settings.limits.queued_requests:
            raise Problem("busy", "Every worker is busy and the queue is full. Try again in a moment.")
        self._waiting += 1
        try:
            return await self._idle.get()
        finally:
            self._waiting -= 1

    def _replace(self, worker: _Worker | None) -> None:
        if worker:
            self._workers.discard(worker)
            worker.kill()
        self._hiring.add(task := asyncio.create_task(self._hire()))
        task.add_done_callback(self._hiring.discard)

    async def _hire(self) -> None:
        while True:
            ours, theirs = socket.socketpair()
            ours.setblocking(False)
            worker = _Worker(_FORKS.Process(target=_work, args=(theirs, self.settings), daemon=True), ours)
            try:
                with theirs:
                    await asyncio.to_thread(worker.process.start)
                self._workers.add(worker)
                await worker.receive()
            except (EOFError, OSError):
                _log.exception("A worker could not start")
                self._workers.discard(worker)
                ours.close()
                await asyncio.sleep(1)
            else:
                self._idle.put_nowait(worker)
                self.ready.set()
                return


def _work(channel: socket.socket, settings: Settings) -> None:
    from tildefit.worker.process import work  # the service's own process never loads the numerical code

    work(channel, settings)
