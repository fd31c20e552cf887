"""Which addresses may be reached without TLS. Whoever reaches an open Dask port can run anything on it."""

import ipaddress
from urllib.parse import urlsplit

from regress.errors import InputError


def checked_address(given: str) -> str:
    """The scheduler's address with its scheme. It looks up no name, and opens no connection."""
    address = given if "://" in given else f"tcp://{given}"
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
    except ValueError:
        is_whole = False
    if not is_whole or "@" in address or address != f"{parts.scheme}://{parts.netloc}":
        raise InputError(f"--scheduler: {given!r} is no address; write tls://HOST:PORT or tcp://127.0.0.1:PORT")
    if not is_private(address):
        raise InputError(
            f"--scheduler: beyond loopback TLS is required, since whoever reaches {parts.netloc} could run "
            f"anything on it; start the cluster with TLS and give tls://{parts.netloc}, or use an SSH tunnel"
        )
    return address


def is_private(address: str) -> bool:
    parts = urlsplit(address)
    if parts.scheme == "tls" or parts.hostname == "localhost":
        return True
    try:
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False
