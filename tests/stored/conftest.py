import pytest

from stored.deployments import deployed
from stored.servers import require_programs, started_servers


@pytest.fixture(scope="package", params=["embedded", "cluster"])
def servers(request):
    """None for the embedded default."""
    if request.param == "embedded":
        yield None
    else:
        require_programs(request.config)
        with started_servers() as servers:
            yield servers


@pytest.fixture(scope="package")
def deployment(servers, tmp_path_factory):
    with deployed(tmp_path_factory.mktemp("deployment"), servers) as deployment:
        yield deployment


@pytest.fixture
def first(deployment):
    return deployment.first


@pytest.fixture
def second(deployment):
    """Another replica, where there is one."""
    return deployment.second
