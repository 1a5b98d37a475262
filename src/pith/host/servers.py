"""Telling local servers, which usually serve one request at a time and keep their cache."""

import re
from functools import lru_cache

_LOCAL_SUFFIXES = (".local", ".localhost", ".lan", ".internal", ".home.arpa", ".ts.net")


@lru_cache(maxsize=8)
def share_local_server(first_url: str, second_url: str) -> bool:
    server = _local_server(first_url)
    return server is not None and server == _local_server(second_url)


def host_name(url: str) -> str:
    """The server's name, without its port."""
    return re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", url)


def is_local(url: str) -> bool:
    return share_local_server(url, url)


def _local_server(url: str) -> tuple[str, int | None] | None:
    from ipaddress import ip_address  # Kept out of the engine's start-up.
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        is_private = host.endswith(_LOCAL_SUFFIXES) or (host and "." not in host)
        return (host, port) if is_private else None
    if address.is_loopback or address.is_unspecified:
        return "localhost", port
    return None if address.is_global else (host, port)
