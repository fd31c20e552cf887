"""Downloads over HTTP. A large file goes on from where an earlier try stopped."""

import http.client
import shutil
import ssl
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from regress.errors import MachineError

SILENCE_SECONDS = 60  # A server that sends nothing for this long has dropped the connection.
RETRY_PAUSES = (1, 5, 20)  # In seconds, before each new try. A try that gets further starts the count again.
PROGRESS_SECONDS = 5
CHUNK_BYTES = 1 << 20
_MAX_PAGE_BYTES = 16 << 20
_NETWORK_ERRORS = (urllib.error.URLError, http.client.HTTPException, ssl.SSLError, ConnectionError, TimeoutError)


class ProgressLines:
    """Prints how far a long job is, on standard error. Whole lines suit a terminal and a CI log alike."""

    def __init__(self, label: str, total_bytes: int | None) -> None:
        self._label, self._total_bytes = label, total_bytes
        self._next_time = 0.0

    def show(self, done_bytes: int) -> None:
        if time.monotonic() >= self._next_time:
            self._next_time = time.monotonic() + PROGRESS_SECONDS
            total = f" of {self._total_bytes / 1e6:,.0f}" if self._total_bytes else ""
            print(f"{self._label}: {done_bytes / 1e6:,.0f}{total} MB", file=sys.stderr, flush=True)


def fetch_page(url: str) -> str:
    try:
        with urllib.request.urlopen(url, timeout=SILENCE_SECONDS) as response:
            page: bytes = response.read(_MAX_PAGE_BYTES + 1)
    except _NETWORK_ERRORS as error:
        raise MachineError(f"cannot read {url}: {error}") from error
    if len(page) > _MAX_PAGE_BYTES:
        raise MachineError(f"{url} is larger than the limit of {_MAX_PAGE_BYTES >> 20} MiB for a page")
    return page.decode(errors="replace")


def fetch_file(url: str, file: Path, label: str) -> None:
    """Completes `file`, which may hold the start of the download already. After an error it keeps what arrived."""
    file.touch()
    pauses, furthest = iter(RETRY_PAUSES), file.stat().st_size
    while True:
        try:
            return _fetch_rest(url, file, label)
        except _NETWORK_ERRORS as error:
            if file.stat().st_size > furthest:
                pauses, furthest = iter(RETRY_PAUSES), file.stat().st_size
            is_refused = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if is_refused or (pause := next(pauses, None)) is None:
                raise MachineError(f"downloading {url} failed: {error}; the next try goes on from here") from error
            time.sleep(pause)


def _fetch_rest(url: str, file: Path, label: str) -> None:
    start, version_file = file.stat().st_size, file.with_suffix(".version")
    headers = {"Range": f"bytes={start}-"} if start else {}
    if start and version_file.exists() and (version := version_file.read_text("latin-1")).isprintable():
        headers["If-Range"] = version  # If the file has changed on the server, it sends the whole new one.
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=SILENCE_SECONDS)
    except urllib.error.HTTPError as error:
        if start and error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to fetch. Unpacking shows whether the file is sound.
        raise
    with response, file.open("ab") as output:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            start = output.seek(output.truncate(0))
        if new_version := response.headers["ETag"] or response.headers["Last-Modified"]:
            version_file.write_text(new_version, "latin-1")
        total = None if response.length is None else start + response.length
        progress = ProgressLines(label, total)
        progress.show(start)
        require_space(file.parent, response.length or 0, url)
        while chunk := response.read1(CHUNK_BYTES):
            output.write(chunk)
            progress.show(output.tell())
        if total is not None and output.tell() < total:
            raise ConnectionError("the connection closed early")


def require_space(folder: Path, size: int, what: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise MachineError(
            f"{what} needs {size / 1e6:,.0f} MB, and the disk that holds {folder} has {free / 1e6:,.0f} MB free; "
            "free some space, or set REGRESS_CACHE"
        )
