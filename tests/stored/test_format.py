"""Each folder under fixtures/ was written by a release of Tildefit, and must still answer as it did."""

import json
import re
import shutil
from pathlib import Path

import pytest

from serving import problem, running
from stored.samples import ONE_ROW

FOLDERS = sorted((Path(__file__).parent / "fixtures").iterdir())


def assert_has(found, expected, place):
    """A later release may add keys, and another processor may round differently."""
    if isinstance(expected, dict):
        for key, part in expected.items():
            assert_has(found[key], part, f"{place}/{key}")
    elif isinstance(expected, list):
        for index, parts in enumerate(zip(found, expected, strict=True)):
            assert_has(*parts, f"{place}/{index}")
    else:
        assert found == (pytest.approx(expected, rel=1e-8) if isinstance(expected, float) else expected), place


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_earlier_folder_answers_as_it_did_and_a_later_bundle_is_refused(folder, tmp_path):
    with running(copy := shutil.copytree(folder, tmp_path / "data"), workers=1) as service:
        later = copy / "models" / (model := service.get("/v1/aliases/linear").json()["model"])
        later.write_bytes(re.sub(rb'"format_version":\d', b'"format_version":9', bundle := later.read_bytes()))
        assert "later release" in problem(service.post(f"/v1/models/{model}/predictions", json=ONE_ROW), 409)["detail"]
        later.write_bytes(bundle)
        for method, path, body, expected in map(json.loads, (folder / "exchanges.jsonl").read_text().splitlines()):
            assert_has(service.request(method, path, json=body).raise_for_status().json(), expected, path)
