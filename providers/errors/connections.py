"""Classifies a failure to reach a server, or to read from it."""

import ssl

import aiohttp

from providers.failures import Failure, RequestError

CONNECTION_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def connection_error(error: Exception, address: str, deadline: str = "in time") -> RequestError:
    """Classifies an exception that aiohttp raised, or the passing of a deadline, which is given in words."""
    if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError):
        return RequestError(Failure.TIMEOUT, f"no whole reply {deadline}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
        message = f"the certificate of {address} is not trusted ({cause}); set ca_bundle or SSL_CERT_FILE"
        return RequestError(Failure.FATAL, message)
    if isinstance(error, aiohttp.ClientSSLError) and not isinstance(error.os_error, ssl.SSLEOFError):
        return RequestError(
            Failure.FATAL, f"TLS with {address} failed; does it speak https? {error.os_error}"
        )
    if isinstance(error, aiohttp.ClientHttpProxyError):
        kind = Failure.UNREACHABLE if error.status >= 500 else Failure.FATAL
        return RequestError(kind, f"the proxy answered HTTP {error.status} for {address}")
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else error.strerror
        return RequestError(Failure.UNREACHABLE, f"cannot connect to {error.host}:{error.port}: {cause}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return RequestError(Failure.UNREACHABLE, f"cannot connect to {address}: timed out")
    if isinstance(error, ValueError):
        return RequestError(Failure.FATAL, f"cannot send to {address}; check the key and headers: {error}")
    return RequestError(Failure.BROKEN_REPLY, f"the connection to {address} broke ({type(error).__name__})")
