"""Failed API calls, in words that name the mend."""

import json
from collections.abc import Mapping
from contextlib import suppress

import aiohttp

from nrt_operator.errors import NrtError

_MENDS = {401: "; renew the credentials", 403: "; grant that permission"}


class ApiError(NrtError):
    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""
        self.retry_after = retry_after


def no_answer(server: str, error: BaseException) -> ApiError:
    if isinstance(error, aiohttp.ClientSSLError):
        return ApiError(f"the TLS handshake with the API server at {server} fails: {error.os_error}; check its CA")
    # One wording for refused, dropped and silent connections, so that one outage is one message.
    return ApiError(f"cannot reach the API server at {server}; check that it runs and that the network allows it")


def refusal(status: int, body: bytes, headers: Mapping[str, str]) -> ApiError:
    reason = body[:200].decode(errors="replace").strip()
    with suppress(ValueError, LookupError, TypeError):
        reason = json.loads(body)["message"]
    retry_after = headers.get("Retry-After", "")
    message = f"the API server answers {status}: {reason}{_MENDS.get(status, '')}"
    return ApiError(message, status, min(int(retry_after[:9]), 60) if retry_after.isdecimal() else 0)
