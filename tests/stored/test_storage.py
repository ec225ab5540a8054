"""What no sequence of requests can be sure to bring about, done to the real database and files directly."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from serving import environment, wait_until
from tildefit.errors import Problem
from tildefit.settings import Settings
from tildefit.store.collection import Draft
from tildefit.store.rows import METADATA
from tildefit.store.storage import Storage, prepare


@pytest.fixture
def settings(servers, tmp_path, monkeypatch):
    variables = (servers.new_settings() if servers else {}) | {"lease_seconds": 0.01, "file_cache_bytes": 250}
    monkeypatch.setattr("os.environ", environment(tmp_path, **variables))
    return Settings()


@pytest.fixture
def storage(settings):
    prepare(settings)
    yield (storage := Storage(settings))
    storage.database.engine.dispose()


def written(storage, name, content=b"x"):
    with storage.files.writing(name) as file:
        file.write(content)
    return name


def names(storage):
    return set(storage.files.written_before(float("inf")))


def test_replicas_that_start_together_make_the_tables_that_the_code_expects(settings):
    together = threading.Barrier(6)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: (together.wait(), prepare(settings)), range(6)))
    database = Storage(settings).database
    with database.connection() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    database.engine.dispose()


def test_a_worker_that_has_lost_its_lease_stores_nothing(storage):
    def succeed(lease):
        row = {"id": f"mdl_{lease.attempt}", "tenant": "ann", "bytes": 1, "description": "{}"}
        written(storage, (draft := Draft(storage.models, row)).file)
        jobs.succeed(lease, b"%d" % lease.attempt, [draft], None)

    jobs = storage.jobs
    job, lapsed = jobs.submit("ann", "model", {}, b"{}", None).id, jobs.claim()
    current = wait_until(lambda: jobs.recover() or jobs.claim())
    assert not jobs.renew(lapsed)
    jobs.fail(lapsed, {})
    with pytest.raises(Problem):
        succeed(lapsed)
    succeed(current)
    with jobs.open_result(jobs.find("ann", job)) as result:
        assert result.read() == b"2"
    assert names(storage) == {"models/mdl_2", f"jobs/{job}.result-2"}
    with pytest.raises(Problem):
        storage.models.find("ann", "mdl_1")


def test_the_sweeper_knows_which_files_are_needed(storage):
    job = storage.jobs.submit("ann", "fit", {}, b"{}", None).id
    orphans = {written(storage, name) for name in ("models/mdl_1", "datasets/ds_1", f"jobs/{job}.result-1")}
    assert set(storage.unused(names(storage))) == orphans < names(storage)
    storage.remove_orphans()
    assert orphans < names(storage), "a new file may be about to get its row"


def test_tenants_take_turns_whatever_the_order_of_their_jobs(storage):
    for tenant in "aaaabbbc":
        storage.jobs.submit(tenant, "fit", {}, b"{}", None)
    order = ""
    while lease := storage.jobs.claim():
        storage.jobs.succeed(lease, b"{}", [], None)
        order += lease.tenant
    assert order == "abcababa"


def test_a_job_is_claimed_once(storage):
    jobs = [storage.jobs.submit("ann", "fit", {}, b"{}", None).id for _ in range(12)]
    with ThreadPoolExecutor(8) as threads:
        leases = list(threads.map(lambda _: storage.jobs.claim(), range(16)))
    assert sorted(lease.job for lease in leases if lease) == jobs


@pytest.mark.only_on("cluster")
def test_local_copies_are_bounded_and_one_that_is_open_stays_readable(storage):
    contents = {f"models/mdl_{n}": bytes([n]) * size for n, size in enumerate([100, 100, 100, 12 * 2**20, 100])}
    with ExitStack() as stack:
        files = [stack.enter_context(storage.files.open(written(storage, *entry))) for entry in contents.items()]
        assert 0 < sum(facts.st_size for _, facts in storage.files.copies.listing()) <= 250
        assert [file.read() for file in files] == list(contents.values())
