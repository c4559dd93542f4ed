"""The local server behind the live page."""

import json
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from threading import Thread

import uvicorn
from pydantic import ConfigDict, ValidationError, validate_call
from pydantic.alias_generators import to_camel
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from rnnp.errors import InputError
from rnnp.images.decoding import UnreadablePhotoError
from rnnp.photos.labelling.classes import as_class_names
from rnnp.photos.labelling.finishing import Finisher
from rnnp.photos.labelling.guard import Guard
from rnnp.photos.labelling.messages import Message, Messages
from rnnp.photos.labelling.session import Session
from rnnp.photos.review.rendering import render

LOOPBACK = "127.0.0.1"
# The browser may keep a photo, since no other run gives its address to another one.
KEPT_BY_THE_BROWSER = {"Cache-Control": "private, max-age=3600"}
AS_THE_PAGE_SENDS = ConfigDict(strict=True, alias_generator=to_camel)


def listen(port: int) -> socket.socket:
    """Open a socket that only this machine can reach. Port 0 stands for any free one."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(
            f"Port {port} can't be used ({cause}): give another --port, or leave it out."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # This saves 40 ms a reply.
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
    sys.setswitchinterval(0.001)  # A reply then waits less for the threads that compute.
    (thread := Thread(target=server.run, args=([listener],), daemon=True)).start()
    try:
        yield f"http://{LOOPBACK}:{port}/{key}/"
    finally:
        server.should_exit = True
        thread.join()
        sys.setswitchinterval(usual_interval)


class Site:
    """The page, its photos, and the actions that it can ask for. No address names a file.

    An action is posted to its method's name, with the method's arguments as a JSON object.
    """

    def __init__(self, session: Session) -> None:
        self._session, self._table, self._store = session, session.table, session.store
        self._finisher = Finisher(session)
        self._messages = Messages(session, self._finisher)

    def routes(self) -> list[Route]:
        changes = self.answer, self.mark, self.undo, self.add, self.rename, self._table.end
        jobs = self._finisher.draw, self._finisher.fit, self._finisher.sort, self._finisher.outputs
        others = *jobs, self.skip, self.cards, self._messages.listing
        return [
            Route("/", self.page),
            Route("/preview/{photo:int}", self.preview),
            Route("/photo/{photo:int}", self.photo),
            Route("/alike/{photo:int}", self.alike),
            Route("/state", self.state),
            *(self._posted(action, self._session.changing) for action in changes),
            *(self._posted(action, nullcontext) for action in others),
        ]

    def page(self, request: Request) -> Response:
        pieces = render("live", self._session.sources, noun=self._session.method.encoder.noun)
        return HTMLResponse(b"".join(pieces))

    def preview(self, request: Request) -> Response:
        preview = self._store.preview(self._known(request.path_params["photo"]))
        return Response(preview, headers=KEPT_BY_THE_BROWSER, media_type="image/webp")

    def photo(self, request: Request) -> Response:
        """Send the photo at a large size, or its preview if the file has changed or gone."""
        number = self._known(request.path_params["photo"])
        with suppress(UnreadablePhotoError, OSError):
            if not self._store.has_changed(self._store.paths[number]):
                photo = self._store.enlarged(number)
                return Response(photo, headers=KEPT_BY_THE_BROWSER, media_type="image/jpeg")
        return self.preview(request)

    def alike(self, request: Request) -> Response:
        return _as_json(self._messages.alike(self._known(request.path_params["photo"])))

    def state(self, request: Request) -> Response:
        with self._session.lock:
            self._session.follow_edits()
            if request.query_params.get("after") == self._messages.version():
                return Response(status_code=204)
            return _as_json({"state": self._messages.state()})

    def answer(
        self, photos: list[int], label: str | None, steps: Sequence[int] = (), is_new: bool = False
    ) -> Message:
        """Give the photos a label, or drop them for None. With `is_new`, it may be a new class.

        `steps` has each photo's step as the page showed it. A photo that has had another answer
        since, from another tab or in the table, keeps that answer and is returned.
        """
        if label == "" or not photos:
            raise HTTPException(400, "An answer needs photos and a label.")
        if is_new and label is not None:
            [label] = as_class_names([label], self._session.classes)
        kept = []
        for photo, shown in zip(photos, steps, strict=False):
            line = self._session.line(photo)
            if line.step not in (0, shown) and (line.record.label or None) != label:
                kept.append(photo)
        paths = [self._store.paths[photo] for photo in photos if photo not in kept]
        if paths:
            self._table.answer(paths, label, is_new or label in self._session.classes)
        return {"kept": self._messages.cards(kept)}

    def mark(self, photos: list[int], label: str, is_wrong: bool) -> None:
        self._table.mark([self._store.paths[photo] for photo in photos], label, is_wrong=is_wrong)

    def skip(self, photos: list[int]) -> None:
        for photo in photos:  # A photo that was skipped before goes to the back again.
            self._session.skipped[photo] = self._session.skipped.pop(photo, None)

    def undo(self) -> Message:
        step, event, photos = self._table.undo()
        label = event.photos[0].label if event.photos else ""
        cards = self._messages.cards(self._store.readable(photos))
        return {"step": step, "kind": event.kind, "label": label, "cards": cards}

    def add(self, names: list[str]) -> None:
        self._table.add_classes(as_class_names(names, self._session.classes))

    def rename(self, old: str, new: str) -> None:
        self._finisher.require_idle()  # The job may already hold guesses under the old name.
        if old in self._session.method.stored_classes:
            raise InputError(
                f"The class {old} comes from a fitted model, which this page can't change: "
                "give the model's photos in its place."
            )
        self._table.rename(old, new and as_class_names([new], {*self._session.classes} - {old})[0])

    def cards(self, photos: list[int]) -> Message:
        return {"cards": self._messages.cards(photos)}

    def _posted(
        self, action: Callable[..., Message | None], within: Callable[[], AbstractContextManager]
    ) -> Route:
        """Make the route that does `action`, and replies with its result and the new state."""
        checked = validate_call(config=AS_THE_PAGE_SENDS)(action)

        def act(arguments: Message) -> Response:
            with self._session.lock:
                try:
                    with within():
                        result = checked(**arguments) or {}
                except ValidationError as error:
                    raise HTTPException(400, str(error)) from error
                except InputError as error:
                    return _refusal(str(error))
                except OSError as error:
                    cause = error.strerror or error
                    return _refusal(f"That was not saved ({cause}). Mend that, and try again.")
                return _as_json(result | {"state": self._messages.state()})

        async def endpoint(request: Request) -> Response:
            try:
                arguments = {**await request.json()}
                for photo in arguments.get("photos", ()):
                    self._known(photo)
            except (ValueError, TypeError) as error:
                raise HTTPException(400, "The body must be a JSON object of arguments.") from error
            return await run_in_threadpool(act, arguments)

        return Route(f"/{action.__name__}", endpoint, methods=["POST"])

    def _known(self, photo: object) -> int:
        """Return the photo's number, after checking that it is that of a readable photo."""
        is_ready = self._store.is_ready
        if not (type(photo) is int and 0 <= photo < len(is_ready) and is_ready[photo]):
            raise HTTPException(404, "There is no such photo.")
        return photo


def _refusal(reason: str) -> Response:
    return PlainTextResponse(reason.encode(errors="replace"), 409)


def _as_json(content: Message) -> Response:
    """Reply in JSON that is escaped to ASCII, since a file's name need not be valid text."""
    return Response(json.dumps(content), media_type="application/json")
