"""A labelling session on small coloured photos, with its server on loopback."""

import csv
import http.client
import json
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from photo_support import COLOURS, read_rows, save_photo
from rnnp.photos.collection import Options
from rnnp.photos.labelling.server import listen, serving
from rnnp.photos.labelling.session import open_session

TABLE = Path("labels.csv")


def make_pile(folder, per_colour=8):
    for colour in COLOURS:
        for seed in range(per_colour):
            save_photo(Path(folder, f"{colour}-{seed}.png"), colour, 20 + seed)


def colour_of(name):
    return Path(name).name.split("-")[0]


def saved():
    """The checked rows of the table on disk, as each file's label."""
    return {Path(r["path"]).name: r["label"] for r in read_rows(TABLE) if r["checked"] == "True"}


def save_as_a_spreadsheet(rows):
    with TABLE.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, rows[0], delimiter=";")).writeheader()
        writer.writerows(rows)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


class Client:
    """Asks of the server what the page does."""

    def __init__(self, address):
        self.address, self.url = address, urlsplit(address)

    def send(self, path, body=None, **headers):
        """The status and the content. A path that starts with a slash is sent without the key."""
        connection = http.client.HTTPConnection(self.url.hostname, self.url.port, timeout=60)
        target = path if path.startswith("/") else self.url.path + path
        content = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", target, content, headers)
        response = connection.getresponse()
        reply = response.status, response.read()
        connection.close()
        return reply

    def post(self, action, **body):
        status, content = self.send(action, body)
        assert status == 200, content
        return json.loads(content)

    def refusal(self, action, **body):
        status, content = self.send(action, body)
        assert status == 409, content
        return content.decode()

    @property
    def state(self):
        return json.loads(self.send("state")[1])["state"]

    def settled(self):
        """The state, once every photo is read and the model has caught up."""

        def is_settled():
            state = self.state
            assert not state["problem"]
            is_idle = not (state["isLearning"] or state["running"])
            return is_idle and state["read"] == state["photos"] and state

        return until(is_settled)

    def number_of(self, name):
        [card] = self.post("listing", view="search", text=name, start=0, count=2)["cards"]
        return card["id"]

    def answer(self, name, label, **more):
        return self.post("answer", photos=[self.number_of(name)], label=label, **more)

    def answer_rightly(self, count):
        for _ in range(count):
            card = self.settled()["queue"][0]
            self.post("answer", photos=[card["id"]], label=colour_of(card["name"]))


@contextmanager
def labelling(*sources, classes=(), unlabelled=(), backbone="tiny.ckpt", wait=True, **options):
    paths = [[*map(Path, each)] for each in (sources, unlabelled)]
    with (
        listen(0) as listener,
        open_session(paths[0], TABLE, classes, paths[1], Options(backbone, **options)) as session,
        serving(session, listener) as address,
    ):
        (client := Client(address)).session = session
        if wait:
            client.settled()
        yield client
