"""The check that a request comes from the viewer's own page, and not from another site that a browser has open."""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from websockets.asyncio import server as websocket_server
from websockets.http11 import Request, Response

from ...core.errors import InputError


def refusal(hosts: list[str], origins: list[str], own_name: str) -> str | None:
    """Why a request with these Host and Origin headers is refused, if it is. `own_name` is the name that we listen on.

    A browser lets any page open a websocket to any address, but names that page in Origin. A site can also point its
    own name at this machine, and that name then shows in Host. The port is free, since ssh may forward another one.
    """
    if len(hosts) != 1 or not _is_own(hosts[0], own_name):
        return "Open this page by its IP address or as localhost, or give its name to --host."
    if any(origin.lower() not in (f"http://{hosts[0].lower()}", f"https://{hosts[0].lower()}") for origin in origins):
        return "Only this server's own page may connect to it."
    return None


def _is_own(host: str, own_name: str) -> bool:
    """Whether no other site can have this name: an IP address, localhost, or the name that the user gave."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", own_name.lower()) or bool(ipaddress.ip_address(name))
    return False


@contextmanager
def guarding(own_name: str) -> Iterator[None]:
    """Start viser within this, and its server checks every request. viser has no hook for that."""
    serve, guarded = websocket_server.serve, []

    def guarded_serve(*args: Any, process_request: Callable[..., Response | None], **options: Any) -> Any:
        def check(connection: websocket_server.ServerConnection, request: Request) -> Response | None:
            if reason := refusal(request.headers.get_all("Host"), request.headers.get_all("Origin"), own_name):
                return connection.respond(HTTPStatus.FORBIDDEN, reason + "\n")
            if response := process_request(connection, request):
                response.headers["X-Frame-Options"] = "SAMEORIGIN"  # or another site could show the page, and steer it
            return response

        guarded.append(True)
        return serve(*args, process_request=check, **options)

    websocket_server.serve = guarded_serve  # pyright: ignore[reportAttributeAccessIssue]
    try:
        yield
    finally:
        websocket_server.serve = serve
    if not guarded:
        raise InputError("this version of viser cannot be guarded against other sites; pip install 'viser==1.1.*'.")
