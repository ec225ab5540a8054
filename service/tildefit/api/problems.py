"""Every error leaves as a problem document."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tildefit.errors import Problem, invalid_request, quote
from tildefit_schemas.problems import ProblemDocument

MEDIA_TYPE = "application/problem+json"
HEADERS_OF_STATUS = {503: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": description,
        "content": {MEDIA_TYPE: {"schema": {"$ref": f"#/components/schemas/{ProblemDocument.__name__}"}}},
    }
    for status, description in (("4XX", "A refusal, with its cause and mend"), ("5XX", "Busy, timed out, or failed"))
}


def problem_response(problem: Problem) -> Response:
    return document_response(problem.document())


def document_response(document: ProblemDocument) -> Response:
    return Response(document.model_dump_json(), document.status, HEADERS_OF_STATUS.get(document.status), MEDIA_TYPE)


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(Problem)
    async def refused(request: Request, problem: Problem) -> Response:
        return problem_response(problem)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return problem_response(invalid_request(error.errors()))

    @app.exception_handler(ClientDisconnect)
    async def cut_off(request: Request, error: ClientDisconnect) -> Response:
        return problem_response(Problem("malformed_body", "The connection closed before the body ended."))

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        path = quote(request.scope["path"])
        problem = {
            404: Problem("not_found", f"There is no route {path}. /docs lists the routes."),
            405: Problem("method_not_allowed", f"{path} does not take {request.method}. /docs lists the routes."),
        }.get(error.status_code, Problem("malformed_body", str(error.detail)))
        response = problem_response(problem)
        response.headers.update(error.headers or {})
        return response
