"""Rewrites R's answers to the topics named, or to all."""

import json
import os
import subprocess
import sys

from .topics import FOLDER, TOPICS, path_of, read, request_of


def ask_r(cases):
    """One answer a case. Where R fails, it is `{"error": message}`."""
    requests = [request_of(case) | {"model": case["model"] | case.get("r", {})} for case in cases]
    printed = subprocess.run(
        [os.environ.get("RSCRIPT", "Rscript"), "main.R"],
        input="".join(json.dumps(request) + "\n" for request in requests),
        stdout=subprocess.PIPE,
        cwd=FOLDER / "scripts",
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        encoding="utf-8",
        check=True,
    )
    lines = printed.stdout.splitlines()
    return [trimmed(json.loads(line), case.get("omit", ())) for case, line in zip(cases, lines, strict=True)]


def trimmed(value, omitted):
    if isinstance(value, dict):
        return {key: trimmed(part, omitted) for key, part in value.items() if key not in omitted}
    if isinstance(value, list):
        return [trimmed(part, omitted) for part in value]
    return float(f"{value:.10g}") if isinstance(value, float) else value


def regenerate(topic):
    cases, lines = read("cases", topic), []
    for case, answer in zip(cases, ask_r(cases), strict=True):
        if "error" in answer:
            sys.exit(f"R cannot answer {topic}/{case['id']}: {answer['error']}")
        lines.append(json.dumps({"id": case["id"], "reply": answer}, ensure_ascii=False, separators=(",", ":")))
    path_of("expected", topic).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:] or TOPICS:
        regenerate(name)
