"""Celery, on Redis. A message names no job: it only wakes a worker, which takes its jobs from the database."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from celery import Celery
from celery.worker import state
from kombu.exceptions import ChannelError

_QUEUE, _TASK = "tildefit", "tildefit.work"
_MOST_WAITING = 8
"""A worker that is woken goes on until no job is left, so more messages would only pile up."""

_CONFIGURATION = {
    "task_default_queue": _QUEUE,
    "task_serializer": "json",
    "accept_content": ["json"],
    "task_ignore_result": True,
    # Together these keep a full worker from reserving a message that an idle one could act on.
    "task_acks_late": True,
    "worker_prefetch_multiplier": 1,
    # Leases, not Celery, decide what runs again, so losing Redis must neither cancel work nor shrink a worker.
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "worker_enable_prefetch_count_reduction": False,
    "worker_enable_remote_control": False,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_channel_error_retry": True,
    "task_publish_retry": False,
    "broker_transport_options": {
        # A message is sent again if its work outlasts this, which wakes a worker for nothing and does no harm.
        "visibility_timeout": 600,
        "socket_connect_timeout": 2,
        "socket_timeout": 5,
        "socket_keepalive": True,
        "max_retries": 0,
    },
}

_log = logging.getLogger("tildefit")


class Broker:
    def __init__(self, url: str) -> None:
        self._celery = Celery("tildefit", broker=url, config_source=_CONFIGURATION)

    def wake(self, queued: int) -> None:
        with self._celery.producer_or_acquire() as producer:
            waiting = 0
            with suppress(ChannelError):  # to Redis, an empty list does not exist
                waiting = producer.channel.queue_declare(_QUEUE, passive=True).message_count
            for _ in range(min(queued, _MOST_WAITING) - waiting):
                self._celery.send_task(_TASK, producer=producer)

    def consume(self, work: Callable[[], None], slots: int) -> None:
        """Celery's threads only wait. The computing is in our own processes, which can be killed to cancel it."""
        self._celery.task(name=_TASK)(lambda: work())
        self._celery.set_default()
        threading.Thread(target=self._consume, args=(slots,), daemon=True).start()

    def _consume(self, slots: int) -> None:
        alone = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        try:
            self._celery.WorkController(pool_cls="threads", concurrency=slots, **alone).start()
        finally:
            if state.should_stop is None:
                _log.error("Celery's consumer has ended, so the worker is stopping")
                os.kill(os.getpid(), signal.SIGTERM)

    def stop_consuming(self) -> None:
        state.should_stop = 0  # what Celery's own handler of SIGTERM sets for a warm shutdown
