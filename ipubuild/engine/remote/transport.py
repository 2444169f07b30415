"""Files at an fsspec URL, behind a deadline: a server that is down, hangs or crawls costs seconds, once.

A server that leaves a request unanswered for 3 s is not asked again by that command. Each request may take 0.2 s plus
the time for its bytes, and a command waits 4 s more than that in all; quicker answers earn that back. `verify`,
`replay` and a cluster's own transfers need the shared cache, so they have no such allowance.
"""

import errno
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from ipubuild.engine.store.files import partial_name, write_atomically
from ipubuild.engine.store.objects import MARKER_NAME, OBJECT_MODE

T = TypeVar("T")

PATIENCE_SECONDS = 3.0
_CHUNK_BYTES = 2 << 20
"""What the slowest usable link moves within the patience."""
SLACK_SECONDS = 4.0
"""How much longer a command's requests may take together than a usable server needs for them."""
_REQUEST_SECONDS = 0.2
"""What the slowest usable server needs for a request, apart from moving its bytes."""
_USER = re.compile(r"(?<=://)(.*)@")
_QUERY = re.compile(r"\?(.*)")


class TransportError(Exception):
    """A request failed. The message holds no credentials."""


def redacted(url: str) -> str:
    """The URL without its user, password and query, any of which may be a credential."""
    if "://" not in url:
        return url
    if "?" in url.rpartition("@")[0]:  # Either a password with a `?` or a query with an `@`.
        return f"{url.partition('://')[0]}://..."
    return _QUERY.sub("", _USER.sub("", url))


class _Slack:
    """What is left of `SLACK_SECONDS`. Quick answers earn it back, and a time when many are awaited counts once."""

    def __init__(self) -> None:
        self.seconds = SLACK_SECONDS
        self._counted_until = 0.0
        self._lock = threading.Lock()

    def excuse(self, started: float, size_bytes: int) -> None:
        """While bytes move, the link is busy and other requests are slow too."""
        with self._lock:
            self._counted_until = max(self._counted_until, started + size_bytes / _CHUNK_BYTES * PATIENCE_SECONDS)

    def charge(self, started: float) -> None:
        with self._lock:
            now = time.monotonic()
            waited_seconds = max(0.0, now - max(started, self._counted_until))
            self.seconds = min(SLACK_SECONDS, self.seconds + _REQUEST_SECONDS - waited_seconds)
            self._counted_until = max(self._counted_until, now)


class Transport:
    """Paths are relative to the URL.

    After one request has gone unanswered, the rest fail at once. Unless `patient`, so do those beyond the slack.
    """

    def __init__(self, url: str, *, patient: bool = False) -> None:
        self._url = url
        self._patient = patient
        self._slack = _Slack()
        self._given_up = ""
        """The reason."""
        try:
            import fsspec

            self._protocol = fsspec.core.split_protocol(url.partition("::")[0])[0] or "file"
            fsspec.get_filesystem_class(self._protocol)  # Importing a driver is no fault of the server's.
        except (ImportError, ValueError) as error:
            raise self._failure(error) from None
        self._files, self._root = self._request(self._connect)

    def read(self, path: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        where = f"{self._root}/{path}"

        def chunk(start: int) -> bytes | None:
            try:
                return bytes(self._files.cat_file(where, start=start, end=start + _CHUNK_BYTES))
            except FileNotFoundError:
                return None
            except OSError as error:
                if error.errno != errno.EINVAL:  # S3's answer to a range that starts at the file's end.
                    raise
                return b""

        chunks = [self._request(lambda: chunk(0))]
        while len(chunks[-1] or b"") == _CHUNK_BYTES:
            chunks.append(self._request(lambda: chunk(len(chunks) * _CHUNK_BYTES)))
        return None if None in chunks else b"".join(filter(None, chunks))

    def write(self, path: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        self._request(lambda: self._publish(f"{self._root}/{path}", data), len(data))

    def exists(self, path: str) -> bool:
        return bool(self._request(lambda: self._files.exists(f"{self._root}/{path}")))

    def names_in(self, folder: str) -> list[str]:
        def listing() -> list[str]:
            try:
                return list(self._files.ls(f"{self._root}/{folder}/", detail=False))
            except FileNotFoundError:
                return []

        return [path.rsplit("/", 1).pop() for path in self._request(listing)]

    def remove(self, path: str) -> None:
        self._request(lambda: self._files.rm_file(f"{self._root}/{path}"))

    def _connect(self) -> tuple[Any, str]:
        import fsspec

        url, options = self._url, {"use_listings_cache": False}  # Or other writers' files stay hidden.
        if "://" not in url:
            return fsspec.filesystem("file"), url
        if self._protocol == "s3" and (user := _USER.search(url)):
            key, _, secret = map(unquote, user[1].partition(":"))
            files, root = fsspec.url_to_fs(_USER.sub("", url), key=key, secret=secret, **options)
        else:
            files, root = fsspec.url_to_fs(url, **options)
        return files, root.rstrip("/")

    def _publish(self, path: str, data: bytes) -> None:
        if self._protocol in ("file", "local"):
            write_atomically(Path(path), data, mode=OBJECT_MODE)
        elif self._protocol in ("s3", "s3a", "gs", "gcs"):
            self._files.pipe_file(path, data)  # One request, unlike an open file, whose closing publishes any part.
        else:
            folder = path.rpartition("/")[0]
            self._files.makedirs(folder, exist_ok=True)
            self._files.pipe_file(partial := f"{folder}/{partial_name()}", data)
            self._files.mv(partial, path)

    def _request(self, perform: Callable[[], T], size_bytes: int = 0) -> T:
        """Perform a request on a thread that can be abandoned. A large one gets longer, while the server answers."""
        answer: Future[T] = Future()

        def work() -> None:
            try:
                answer.set_result(perform())
            except Exception as error:  # Every driver has its own exceptions.
                answer.set_exception(self._failure(error))

        extra_seconds = size_bytes // _CHUNK_BYTES * PATIENCE_SECONDS
        started = time.monotonic()
        self._slack.excuse(started, size_bytes)
        if not self._patient and self._slack.seconds < 0:
            self._given_up = f"it is too slow, and has kept this command waiting for more than {SLACK_SECONDS:g} s"
        if not self._given_up:
            threading.Thread(target=work, daemon=True).start()
        while not self._given_up and time.monotonic() < started + PATIENCE_SECONDS + extra_seconds:
            if wait([answer], PATIENCE_SECONDS / 6).done:
                result = answer.result()
                self._slack.excuse(started, len(result) if isinstance(result, bytes) else 0)
                self._slack.charge(started)
                return result
            if extra_seconds:
                self.exists(MARKER_NAME)
        self._given_up = self._given_up or f"no answer within {PATIENCE_SECONDS:g} s"
        raise TransportError(self._given_up)

    def _failure(self, error: Exception) -> TransportError:
        text = (str(error) or type(error).__name__).splitlines()[0]
        for found in filter(None, (_USER.search(self._url), _QUERY.search(self._url))):
            for word in filter(None, [found[1], *re.split("[:&=]", found[1])]):
                text = text.replace(word, "***").replace(unquote(word), "***")
        return TransportError(text)
