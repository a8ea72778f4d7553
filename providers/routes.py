"""The way to an address: its URL, its proxy and whom to trust. Worked out once, not for each request."""

import ipaddress
import ssl
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from providers.failures import Failure, RequestError

_SCHEMES = ("http", "https")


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


def route_to(base_url: str, path: str, query: Mapping[str, str], ca_bundle: str | None) -> Route:
    base = _web_url(base_url.strip(), "base_url")
    url = base.with_path(f"{base.path.rstrip('/')}/{path}").with_query({**base.query, **query})
    tls = _trust(ca_bundle) if url.scheme == "https" else True
    return Route(url, url.host or "", proxy_for(url), tls)


def proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or _is_direct(url, proxies.get("no", "")):
        return None
    return _web_url(proxy if "://" in proxy else f"http://{proxy}", "the proxy variable")


def _is_direct(url: URL, no_proxy: str) -> bool:
    host = url.host or ""
    if (
        host == "localhost"
        or host.endswith(".localhost")
        or urllib.request.proxy_bypass(f"{host}:{url.port}")
    ):
        return True
    if (address := _network(host)) is None:
        return False
    if address.is_loopback or address.is_unspecified:
        return True
    networks = (_network(entry.strip()) for entry in no_proxy.split(","))
    return any(network is not None and address.network_address in network for network in networks)


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def _web_url(text: str, setting: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in _SCHEMES or not url.host:
        raise RequestError(Failure.FATAL, f"{setting} must be an http:// or https:// address")
    return url


def _trust(ca_bundle: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    if ca_bundle:
        try:
            context.load_verify_locations(Path(ca_bundle).expanduser())
        except OSError as error:
            message = f"cannot read PEM certificates from ca_bundle {ca_bundle}: {error.strerror}"
            raise RequestError(Failure.FATAL, message) from None
    return context
