import json
import re
from pathlib import Path

import pytest

DOCUMENT = json.loads((Path(__file__).parents[1] / "openapi" / "openapi.json").read_text())
EXAMPLES = [
    pytest.param(path, example["value"], id=name)
    for path, methods in DOCUMENT["paths"].items()
    if "post" in methods
    for name, example in methods["post"]["requestBody"]["content"]["application/json"]["examples"].items()
]


def test_the_committed_document_is_the_one_served(service):
    is_current = service.get("/openapi.json").json() == DOCUMENT
    assert is_current, "openapi/openapi.json is stale: run `make openapi`"


def test_every_reference_has_its_schema():
    named = set(re.findall(r'"#/components/schemas/(.*?)"', json.dumps(DOCUMENT)))
    assert named == set(DOCUMENT["components"]["schemas"])


@pytest.mark.parametrize(("path", "body"), EXAMPLES)
def test_the_example_runs(service, path, body):
    assert not service.ask(path, body).get("warnings")


def test_the_viewer_needs_no_network(service):
    page = service.get("/docs").text
    assets = re.findall(r'(?:src|href)="(.*?)"', page)
    assert {Path(asset).suffix for asset in assets} >= {".js", ".css"}
    assert "//" not in page
    for asset in assets:
        assert service.get(asset).status_code == 200
