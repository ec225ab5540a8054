import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def test_the_first_request_gives_the_figures_that_the_readme_quotes(service):
    _, url, _, header, _, body = shlex.split(re.search(r"^curl .*?(?=```)", README, re.M | re.S)[0])
    path, headers = url.removeprefix("http://127.0.0.1:8000"), dict([header.split(": ")])
    reply = service.post(path, headers=headers, content=body).json()

    columns = json.loads(body)["data"]["columns"]
    died, design = np.array(columns["died"]), sm.add_constant(np.log2(columns["dose"]))
    expected = sm.GLM(np.c_[died, 20 - died], design, sm.families.Binomial()).fit()
    odds_ratio, share = np.exp(expected.params[1]), expected.predict([1, np.log2(10)])[0]
    assert reply["coefficients"][1]["odds_ratio"]["estimate"] == pytest.approx(odds_ratio)
    assert reply["predictions"]["estimate"] == pytest.approx([share])
    assert f"by {odds_ratio:.2f}," in README
    assert f"that {share:.3f} of" in README


def test_the_manual_lists_every_limit(service):
    table = (ROOT / "docs" / "running.md").read_text().split("## Limits")[1].split("##")[0]
    assert set(re.findall(r"^\| `(\w+)`", table, re.M)) == set(service.get("/v1/limits").json())


def test_the_request_in_the_manual_runs(service):
    request = json.loads(re.search(r"```json(.*?)```", (ROOT / "docs" / "api.md").read_text(), re.S)[1])
    assert service.ask("/v1/fit", request).keys() >= request["analyses"].keys()
