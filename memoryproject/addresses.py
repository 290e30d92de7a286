"""Lists this machine's addresses from its network interfaces, without sending a packet."""

import ipaddress
import socket

FAMILIES_BY_WILDCARD = {"0.0.0.0": {socket.AF_INET}, "::": {socket.AF_INET, socket.AF_INET6}}
VIRTUAL_INTERFACE_PREFIXES = ("docker", "br-", "veth", "virbr")


def format_url_host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def list_reachable_hosts(bind: str) -> list[str]:
    """Return the URL hosts at which other devices can reach a server on `bind`: physical interfaces and IPv4 first."""
    if bind not in FAMILIES_BY_WILDCARD:
        return [format_url_host(bind)]
    import psutil

    interface_stats = psutil.net_if_stats()
    candidates = [
        (name.startswith(VIRTUAL_INTERFACE_PREFIXES), entry.family, ipaddress.ip_address(entry.address))
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family in FAMILIES_BY_WILDCARD[bind] and name in interface_stats and interface_stats[name].isup
    ]
    candidates.sort(key=lambda item: item[:2])
    addresses = [address for *_, address in candidates if not (address.is_loopback or address.is_link_local)]
    return [format_url_host(str(address)) for address in addresses]
