import pytest

from stored.deployments import deployed


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("deployment")) as deployment:
        yield deployment


@pytest.fixture
def first(deployment):
    return deployment.first


@pytest.fixture
def second(deployment):
    """Another replica, where there is one."""
    return deployment.second
