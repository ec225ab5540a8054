"""Every test on the cluster takes its commands and settings from the Compose file. These hold the rest of it."""

import json

import pytest

from stored.servers import SECRETS, compose, require_programs

GIVEN = dict.fromkeys(SECRETS, "secret")


@pytest.fixture(autouse=True)
def programs(request):
    require_programs(request.config)


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    ended = compose(GIVEN | {secret: ""})
    assert ended.returncode != 0
    assert secret in ended.stderr


def test_only_the_api_is_published_and_only_on_loopback():
    services = json.loads(compose(GIVEN).stdout)["services"]
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("api", "127.0.0.1")]
