"""A whole Tildefit, as real processes."""

from contextlib import ExitStack, contextmanager, suppress

from serving import running, wait_until


class Embedded:
    """One process does everything, so it is both the `first` and the `second` replica."""

    def __init__(self, folder, stack, variables):
        self.folder, self.stack, self.variables = folder, stack, variables
        self.start_apis()

    def start_apis(self):
        self.first = self.second = self.start("api")

    def start(self, name, **options):
        service = self.stack.enter_context(running(self.folder / name, **self.variables, **options))
        service.headers["Authorization"] = "Bearer key-a"
        return service

    def kill_apis(self):
        for api in (self.first, self.second):
            api.process.kill()
            api.process.wait()

    def runners(self):
        """The processes whose workers run jobs."""
        return [self.first]

    def busy_worker(self):
        """The one worker that is computing a job."""
        workers = [worker for runner in self.runners() for worker in runner.workers("job")]
        before = {worker: worker.cpu_times().user for worker in workers}
        return wait_until(lambda: next((w for w in workers if w.cpu_times().user > before[w] + 0.2), None))

    def holds(self, text):
        """Whether any file has it."""
        return any(text in content for content in self.contents())

    def contents(self):
        for path in self.folder.rglob("*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                yield path.read_bytes()


@contextmanager
def deployed(folder, **variables):
    with ExitStack() as stack:
        yield Embedded(folder, stack, {"api_keys": "ann:key-a,bob:key-b", "workers": 1} | variables)
