"""Callbacks for django-axes, which locks out repeated wrong passwords."""

from ipaddress import IPv6Address, ip_address, ip_network
from typing import Any

from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str | None:
    text = request.META.get("REMOTE_ADDR", "")
    if settings.BEHIND_PROXY:
        # The proxy wrote the last entry. Earlier ones came from the client, and cannot be trusted.
        text = request.headers.get("X-Forwarded-For", text).rpartition(",")[2].strip()
    try:
        address = ip_address(text)
    except ValueError:
        return None
    if isinstance(address, IPv6Address):  # one machine may use any address of its /64
        address = address.ipv4_mapped or ip_network((address.packed, 64), strict=False).network_address
    return str(address)


def is_by_link(request: HttpRequest, credentials: dict[str, Any] | None) -> bool:
    """A link cannot be guessed, and it is the way back in for someone who is locked out."""
    return "sesame" in (credentials or {})
