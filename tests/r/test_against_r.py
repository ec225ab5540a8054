from functools import cache

import pytest

from .comparing import TOLERANCE, differences
from .topics import TOPICS, read, request_of

CASES = [pytest.param(topic, case, id=f"{topic}/{case['id']}") for topic in TOPICS for case in read("cases", topic)]


@cache
def answers(topic):
    return {line["id"]: line["reply"] for line in read("expected", topic)}


@pytest.mark.parametrize(("topic", "case"), CASES)
def test_the_reply_is_rs(service, topic, case):
    reply = service.ask("/v1/fit", request_of(case))
    assert list(differences(reply, answers(topic)[case["id"]], case.get("tolerance", TOLERANCE))) == []


@pytest.mark.parametrize("topic", TOPICS)
def test_each_case_has_an_answer_of_its_own(topic):
    assert [case["id"] for case in read("cases", topic)] == list(answers(topic))


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        ({"sigma": 1.000001}, {"sigma": 1.0}),
        ({"p_value": 2e-40}, {"p_value": 1e-40}),
        ({}, {"sigma": None}),
        ({"sigma": 0.0}, {"sigma": None}),
        ([1, 2, 3], [1, 2]),
        (["b", "a"], ["a", "b"]),
        (1, True),
    ],
)
def test_a_departure_is_noticed(got, expected):
    assert list(differences(got, expected))
