"""The URL, proxy and TLS settings of an address, worked out once for all its requests."""

import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

from aiohttp import AddrInfoType
from yarl import URL

from providers.failures import Failure, RequestError

_SCHEMES = ("http", "https")
# Seconds of silence before the first probe, seconds between probes, and how many may go unanswered.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


@dataclass(frozen=True, slots=True)
class Route:
    url: URL
    host: str
    proxy: URL | None
    tls: ssl.SSLContext | bool

    @property
    def address(self) -> str:
        """Safe to show, unlike the URL, which may hold a password or a key."""
        return f"{self.host}:{self.url.port}"


def route_to(
    base_url: str, path: str, query: Mapping[str, str], ca_bundle: str | None, direct: bool = False
) -> Route:
    base = _web_url(base_url.strip(), "base_url")
    url = base.with_path(f"{base.path.rstrip('/')}/{path}").with_query({**base.query, **query})
    tls = tls_context(ca_bundle) if url.scheme == "https" else True
    return Route(url, url.host or "", None if direct else proxy_for(url), tls)


def probed_socket(address: AddrInfoType) -> socket.socket:
    """Makes a socket that fails when its peer's machine vanishes, and does not wait out a reply's timeout."""
    probed = socket.socket(*address[:3])
    probed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            probed.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return probed


def proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if (
        not proxy
        or proxy_bypass(f"{url.host}:{url.port}")
        or _is_direct(url.host or "", proxies.get("no", ""))
    ):
        return None
    return _web_url(proxy if "://" in proxy else f"http://{proxy}", "the proxy variable")


def _is_direct(host: str, no_proxy: str) -> bool:
    """Whether the host is this machine or lies in a range of NO_PROXY. urllib knows neither rule."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if address in ip_network(entry.strip(), strict=False):
                return True
    return address.is_loopback or address.is_unspecified


def _web_url(text: str, setting: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in _SCHEMES or not url.host:
        raise RequestError(Failure.FATAL, f"{setting} must be an http:// or https:// address")
    return url


def tls_context(ca_bundle: str | None) -> ssl.SSLContext:
    """Trusts the system's authorities, and those of the bundle."""
    context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    if ca_bundle:
        try:
            context.load_verify_locations(Path(ca_bundle).expanduser())
        except OSError as error:
            message = f"cannot read PEM certificates from ca_bundle {ca_bundle}: {error.strerror}"
            raise RequestError(Failure.FATAL, message) from None
    return context
