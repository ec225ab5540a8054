import pytest

from serving import running


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data")) as service:
        yield service
