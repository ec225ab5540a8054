"""Uvicorn's HTTP/1.1, mended where it would answer before the application could."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tildefit.api.problems import problem_response
from tildefit.errors import Problem


class Http(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self._refuse()
        except HttpParserUpgrade as offer:
            self._decline_upgrade(data[offer.args[0] :])

    def _should_upgrade(self) -> bool:
        """Keeps Uvicorn from starting on a request that offers an upgrade, since it will be read again."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and the parser reads no body after such an offer."""
        if (method := self.parser.get_method()) == b"CONNECT":
            return self._refuse()
        headers = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = HttpRequestParser(self)
        return self.data_received(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, self.url, headers, rest))

    def _refuse(self) -> None:
        response = problem_response(Problem("malformed_body", "The request is not valid HTTP/1.1."))
        headers = b"".join(b"%b: %b\r\n" % header for header in response.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n" + headers + b"\r\n" + response.body)
        self.transport.close()
