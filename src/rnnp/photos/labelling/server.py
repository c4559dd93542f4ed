"""The local server behind the live page."""

import json
import os
import secrets
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from rnnp.errors import InputError
from rnnp.images.decoding import UnreadablePhotoError
from rnnp.photos.labelling.finishing import Finisher
from rnnp.photos.labelling.guard import Guard
from rnnp.photos.labelling.messages import Message, Messages
from rnnp.photos.labelling.session import Session
from rnnp.photos.labelling.spot_check import GUESSES, LABELS
from rnnp.photos.review.rendering import render

LOOPBACK = "127.0.0.1"
KEPT_BY_THE_BROWSER = {"Cache-Control": "private, max-age=3600"}  # Each run has its own addresses.


def listen(port: int) -> socket.socket:
    """A socket that only this machine can reach. Port 0 stands for any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(
            f"Port {port} can't be used ({cause}): give another --port, or leave it out."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each reply waits 40 ms.
    return listener


@contextmanager
def serving(session: Session, listener: socket.socket) -> Iterator[str]:
    """Serve the page from another thread, and yield its address."""
    key, port = secrets.token_urlsafe(24), listener.getsockname()[1]
    app = Guard(Starlette(routes=[Mount(f"/{key}", routes=Site(session).routes())]), key, port)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
    )
    server = uvicorn.Server(config)
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(0.001)  # A key's reply then waits less for the threads that compute.
    (thread := Thread(target=server.run, args=([listener],), daemon=True)).start()
    try:
        yield f"http://{LOOPBACK}:{port}/{key}/"
    finally:
        server.should_exit = True
        thread.join()
        sys.setswitchinterval(usual_interval)


class Site:
    """The page, its photos by their numbers, and what it can ask for. No address names a file."""

    def __init__(self, session: Session) -> None:
        self._session, self._finisher = session, Finisher(session)
        self._messages = Messages(session, self._finisher)

    def routes(self) -> list[Route]:
        changes = self.answer, self.mark, self.skip, self.undo, self.add, self.rename
        finishing = self.draw, self.end, self.fit, self.sort, self.outputs
        return [
            Route("/", self.page),
            Route("/preview/{photo:int}", self.preview),
            Route("/photo/{photo:int}", self.photo),
            Route("/alike/{photo:int}", self.alike),
            Route("/state", self.state),
            *(
                Route(f"/{action.__name__}", self._posted(action), methods=["POST"])
                for action in (*changes, *finishing, self.cards, self.listing)
            ),
        ]

    def page(self, request: Request) -> Response:
        return HTMLResponse(
            b"".join(render("live", self._session.sources, noun=self._session.method.encoder.noun))
        )

    def preview(self, request: Request) -> Response:
        preview = self._session.store.preview(self._known(request.path_params["photo"]))
        return Response(preview, headers=KEPT_BY_THE_BROWSER, media_type="image/webp")

    def photo(self, request: Request) -> Response:
        store, number = self._session.store, self._known(request.path_params["photo"])
        if store.has_changed(store.paths[number]):
            return self.preview(request)
        try:
            photo = store.enlarged(number)
        except (UnreadablePhotoError, OSError):
            return self.preview(request)
        return Response(photo, headers=KEPT_BY_THE_BROWSER, media_type="image/jpeg")

    def alike(self, request: Request) -> Response:
        return _as_json(self._messages.alike(self._known(request.path_params["photo"])))

    def state(self, request: Request) -> Response:
        with self._session.lock:
            self._session.follow_edits()
            if request.query_params.get("after") == str(self._session.version):
                return Response(status_code=204)
            return _as_json({"state": self._messages.state()})

    def answer(self, body: Message) -> Message:
        label = None if body.get("label", "") is None else _field(body, "label", str)
        photos = self._photos(body)
        if label == "" or not photos:
            raise HTTPException(400, "An answer needs photos and a label.")
        shown = _field(body, "steps", list) if "steps" in body else []
        seen = dict.fromkeys(photos) | dict(zip(photos, shown, strict=False))
        kept = self._session.answer(seen, label, bool(body.get("isNew")))
        return {"kept": self._messages.cards(kept)}

    def mark(self, body: Message) -> None:
        photos = [self._session.store.paths[photo] for photo in self._photos(body)]
        label, is_wrong = _field(body, "label", str), _field(body, "isWrong", bool)
        with self._session.changing():
            self._session.table.mark(photos, label, is_wrong=is_wrong)

    def skip(self, body: Message) -> None:
        for photo in self._photos(body):
            self._session.skip(photo)

    def undo(self, body: Message) -> Message:
        with self._session.changing():
            step, event, photos = self._session.table.undo()
        label = event.photos[0].label if event.photos else ""
        cards = self._messages.cards(self._session.store.readable(photos))
        return {"step": step, "kind": event.kind, "label": label, "cards": cards}

    def add(self, body: Message) -> None:
        self._session.add_classes([*map(str, _field(body, "names", list))])

    def rename(self, body: Message) -> None:
        self._finisher.require_idle()  # The job may already hold guesses under the old name.
        self._session.rename(_field(body, "old", str), _field(body, "new", str))

    def draw(self, body: Message) -> None:
        self._finisher.draw(LABELS if body.get(LABELS) else GUESSES, _field(body, "size", int))

    def end(self, body: Message) -> None:
        with self._session.changing():
            self._session.table.end_spot_check()

    def fit(self, body: Message) -> None:
        self._finisher.fit(_output(body))

    def sort(self, body: Message) -> None:
        link, set_apart = bool(body.get("link")), bool(body.get("setApart", True))
        self._finisher.sort(_output(body), link=link, set_apart=set_apart)

    def cards(self, body: Message) -> Message:
        return {"cards": self._messages.cards(self._photos(body))}

    def listing(self, body: Message) -> Message:
        view, text = _field(body, "view", str), _field(body, "text", str)
        return self._messages.listing(
            view, text, _field(body, "start", int), _field(body, "count", int)
        )

    def outputs(self, body: Message) -> Message:
        return self._finisher.free_names()

    def _posted(
        self, action: Callable[[Message], Message | None]
    ) -> Callable[[Request], Awaitable[Response]]:
        """An endpoint that does `action`, and replies with its result and the new state."""

        def act(body: Message) -> Response:
            with self._session.lock:
                try:
                    result = action(body) or {}
                except InputError as error:
                    return _refusal(str(error))
                except OSError as error:
                    cause = error.strerror or error
                    return _refusal(f"That was not saved ({cause}). Mend that, and try again.")
                return _as_json(result | {"state": self._messages.state()})

        async def endpoint(request: Request) -> Response:
            try:
                body = dict(await request.json())
            except (ValueError, TypeError) as error:
                raise HTTPException(400, "The body must be a JSON object.") from error
            return await run_in_threadpool(act, body)

        return endpoint

    def _photos(self, body: Message) -> list[int]:
        return [self._known(photo) for photo in _field(body, "photos", list)]

    def _known(self, photo: object) -> int:
        is_ready = self._session.store.is_ready
        if not (type(photo) is int and 0 <= photo < len(is_ready) and is_ready[photo]):
            raise HTTPException(404, "There is no such photo.")
        return photo


def _field(body: Message, name: str, kind: type) -> Any:
    if not isinstance(value := body.get(name), kind):
        raise HTTPException(400, f"{name} must be a {kind.__name__}.")
    return value


def _output(body: Message) -> Path:
    if not (typed := _field(body, "output", str).strip()) or "\0" in typed:
        raise InputError("Type where it should go.")
    return Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (it never raises)


def _refusal(reason: str) -> Response:
    return PlainTextResponse(reason.encode(errors="replace"), 409)


def _as_json(content: Message) -> Response:
    """Escaped to ASCII, since a file's name need not be valid text."""
    return Response(json.dumps(content), media_type="application/json")
