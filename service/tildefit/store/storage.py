"""Everything that is stored, in the places that the settings name."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from tildefit.errors import Problem, Unavailable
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
    """Makes the data folder, and brings the database up to date."""
    database = Database(settings)
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        database.migrate()
    except (OSError, Unavailable) as error:
        cause = getattr(error.__cause__, "orig", error)
        if isinstance(error, Unavailable) and not database.is_embedded:
            raise Problem("conflict", f"TILDEFIT_DATABASE_URL cannot be used: {cause}") from error
        raise Problem(
            "conflict", f"{settings.data_dir} cannot be the data folder ({cause}). Set --data-dir."
        ) from error
    finally:
        database.engine.dispose()
