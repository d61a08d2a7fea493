"""Failed API calls, in words that name the fix."""

import json
from collections.abc import Mapping
from contextlib import suppress

import aiohttp

from nrt_operator.errors import NrtError

_FIXES = {401: "renew the credentials", 403: "grant that permission"}


class ApiError(NrtError):
    """A request to the API server that was refused or got no answer."""

    def __init__(self, cause: str, status: int = 0, retry_after: float = 0, *, fix: str | None = None) -> None:
        super().__init__(cause, fix)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""
        self.retry_after = retry_after


class SocksProxyError(NrtError):
    """A kind of proxy that kubectl can use, and the built-in client cannot."""


def no_answer(server: str, error: BaseException) -> ApiError:
    """The error for a connection that failed."""
    if isinstance(error, aiohttp.ClientSSLError):
        return ApiError(
            f"the TLS handshake with the API server at {server} fails: {error.os_error}", fix="check its CA"
        )
    # One wording for refused, dropped and silent connections, so that one outage is one message.
    return ApiError(f"cannot reach the API server at {server}", fix="check that it runs and that the network allows it")


def refusal(status: int, body: bytes, headers: Mapping[str, str]) -> ApiError:
    """The error for an answer with a status of 300 or more."""
    reason = body[:200].decode(errors="replace").strip()
    retry_after = headers.get("Retry-After", "")
    with suppress(ValueError, LookupError, TypeError):
        answer = json.loads(body)
        reason = answer["message"]
        retry_after = retry_after or str(answer["details"]["retryAfterSeconds"])  # a watch's ERROR event has no headers
    seconds = min(int(retry_after[:9]), 60) if retry_after.isdecimal() else 0
    return ApiError(f"the API server answers {status}: {reason}", status, seconds, fix=_FIXES.get(status))
