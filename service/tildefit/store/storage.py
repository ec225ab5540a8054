"""Everything that is stored, in the places that the settings name."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import sqlalchemy as sql

from tildefit.errors import Problem, Unavailable, shorten
from tildefit.settings import Settings
from tildefit.store.collection import Collection
from tildefit.store.database import Database
from tildefit.store.files import Files, Folder
from tildefit.store.jobs import Jobs
from tildefit.store.models import Aliases, Models
from tildefit.store.rows import DATASETS, JOBS, MODELS

if TYPE_CHECKING:
    from tildefit.store.bucket import Bucket


class Storage:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.database = settings, Database(settings)
        self._bucket: Bucket | None = None
        if settings.s3:
            from tildefit.store import bucket  # its client is an extra

            self._bucket = bucket.Bucket(settings.s3, settings.data_dir / "copies", settings.file_cache_bytes)
        self.files: Files = self._bucket or Folder(settings.data_dir)
        self.datasets = Collection(self.database, self.files, DATASETS, "dataset", "ds")
        self.models = Models(self.database, self.files, MODELS, "model", "mdl")
        self.aliases = Aliases(self.models)
        self.jobs = Jobs(self.database, self.files, JOBS, "job", "job", settings.lease_seconds)
        self._collections = (self.datasets, self.models, self.jobs)

    def remove_expired(self) -> None:
        for collection in self._collections:
            collection.remove_expired()

    def remove_orphans(self) -> None:
        """The files of writes and deletions that were cut off. A newer file may be about to get its row."""
        longest_write = max(self.settings.limits.run_seconds, self.settings.limits.job_seconds) + 300
        for name in self.unused(self.files.written_before(time.time() - longest_write)):
            self.files.delete(name)

    def remove_stale_copies(self) -> None:
        """This machine's copies of what has been deleted through another."""
        if self._bucket:
            for name in self.unused(self._bucket.copied()):
                self._bucket.copies.delete(name)

    def unused(self, names: Iterable[str]) -> Iterator[str]:
        names = iter(names)
        while batch := list(islice(names, 500)):
            yield from set(batch).difference(*(collection.in_use(batch) for collection in self._collections))


def prepare(settings: Settings) -> None:
    """Makes the data folder, brings the database up to date, and sees that files can be stored."""
    with _blaming(f"--data-dir {settings.data_dir}"):
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        storage = Storage(settings)
    with _blaming("TILDEFIT_DATABASE_URL" if settings.database_url else f"--data-dir {settings.data_dir}"):
        folder = os.open(settings.data_dir, os.O_RDONLY)
        try:
            if not settings.database_url:  # SQLite does not wait for another process while it turns its log on
                fcntl.flock(folder, fcntl.LOCK_EX)
            storage.database.migrate()
        finally:
            os.close(folder)
            storage.database.engine.dispose()
    with _blaming("TILDEFIT_S3__*" if settings.s3 else f"--data-dir {settings.data_dir}"):
        with storage.files.writing(trial := storage.jobs.request_file(storage.jobs.new_id())) as file:
            file.write(b"{}")
        storage.files.delete(trial)


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except (OSError, Unavailable, sql.exc.DBAPIError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error.__cause__) or error
        raise Problem("conflict", f"{setting} cannot be used: {shorten(str(cause), 400)}") from error
