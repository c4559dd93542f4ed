"""Putting the files under page/ into one HTML document, for the static page and the live one."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from jinja2 import Environment, FileSystemLoader

from rnnp.images.decoding import is_photo
from rnnp.photos.model_file import is_model

PAGE = Path(__file__).with_name("page")


def render(
    kind: Literal["static", "live"], sources: Sequence[Path], **values: object
) -> Iterator[bytes]:
    """Yield the page in pieces. It is named after the first of the user's folders or tables."""
    first = min(sources, key=is_model).resolve()
    place = first.parent if first.is_file() and is_photo(first) else first
    page = Environment(loader=FileSystemLoader(PAGE), autoescape=True).get_template("page.html")
    modules = {f"page/{file.name}": _as_address(file) for file in sorted(PAGE.glob("*.js"))}
    for piece in page.generate(kind=kind, title=place.name, modules=modules, **values):
        yield piece.encode(errors="backslashreplace")


def _as_address(module: Path) -> str:
    """Return the module as a data URL, with its imports redirected to the page's import map."""
    source = module.read_bytes().replace(b' from "./', b' from "page/')
    return f"data:text/javascript;charset=utf-8;base64,{b64encode(source).decode()}"
