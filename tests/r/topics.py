"""The files of cases and of R's answers."""

import json
from pathlib import Path

from .tables import table

FOLDER = Path(__file__).parent
TOPICS = sorted(path.stem for path in (FOLDER / "cases").glob("*.jsonl"))


def path_of(kind, topic):
    return FOLDER / kind / f"{topic}.jsonl"


def read(kind, topic):
    return [json.loads(line) for line in path_of(kind, topic).read_text(encoding="utf-8").splitlines()]


def request_of(case):
    data = {"columns": table(case["data"])} if isinstance(case["data"], str) else case["data"]
    recipe = {key: case[key] for key in ("factors", "derive") if key in case}
    return {"data": data | recipe, "model": case["model"], "analyses": case.get("analyses", {})}
