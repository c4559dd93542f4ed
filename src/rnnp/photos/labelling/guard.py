"""Keeping everyone but the user's own page away from the photos and the table."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Guard:
    """Refuses a request unless it has the key, names this server, and comes from no other site.

    The key keeps out the machine's other users. Checking `Host` stops DNS rebinding, and checking
    `Origin` stops another site from posting here.
    """

    app: ASGIApp
    key: str
    port: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = PlainTextResponse("Open the whole address that `rnnp label` printed.", 403)
        await (self.app if self._admits(scope) else refusal)(scope, receive, send_with_headers)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, key = headers.get("host"), scope["path"].removeprefix("/").partition("/")[0]
        port = "" if self.port == 80 else f":{self.port}"
        return (
            secrets.compare_digest(key.encode(errors="replace"), self.key.encode())
            and host in (f"127.0.0.1{port}", f"localhost{port}")
            and headers.get("origin") in (None, f"http://{host}")
        )
