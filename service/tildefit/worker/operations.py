"""What a worker can be asked to do."""

from collections.abc import Callable

from pydantic import BaseModel

from tildefit.analyses import comparison
from tildefit.analyses.distributions import sample_distribution
from tildefit.worker import fits
from tildefit.worker.messages import Message
from tildefit.worker.parsing import parse_request
from tildefit.worker.requests import Caller
from tildefit.worker.scoring import score
from tildefit.worker.storing import store_dataset, store_model
from tildefit_schemas.catalogue import ANALYSES
from tildefit_schemas.comparison import CompareRequest
from tildefit_schemas.distributions import SampleRequest
from tildefit_schemas.requests import FitRequest, GroupedRequest


def fit(message: Message, caller: Caller) -> BaseModel:
    return fits.fit(parse_request(FitRequest, message.content()), caller)


def fit_groups(message: Message, caller: Caller) -> BaseModel:
    return fits.fit_groups(parse_request(GroupedRequest, message.content()), caller, *message.head["part"])


def compare(message: Message, caller: Caller) -> BaseModel:
    request = parse_request(CompareRequest, message.content())
    return comparison.compare(caller.source_of(request.data), request)


def sample(message: Message, caller: Caller) -> BaseModel:
    return sample_distribution(parse_request(SampleRequest, message.content()))


def analyse(message: Message, caller: Caller) -> BaseModel:
    name, fitted = message.head["analysis"], caller.fit_of(message.head["model"])
    return fits.analyse(fitted, name, parse_request(ANALYSES[name].options, message.content()), caller)


OPERATIONS: dict[str, Callable[[Message, Caller], BaseModel]] = {
    operation.__name__: operation
    for operation in (fit, fit_groups, compare, sample, analyse, score, store_dataset, store_model)
}
