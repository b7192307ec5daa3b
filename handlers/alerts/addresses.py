"""The addresses that no alert is sent to, because a cloud host hands out credentials there."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

OFF_LIMITS = "Alerts are not sent to link-local or cloud metadata addresses."

# The metadata services that are not link-local: AWS and Google Cloud over IPv6, and Alibaba Cloud.
_METADATA = frozenset(map(ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")))
# IPv6 forms of an IPv4 address: mapped, and NAT64.
_WRAPPERS = tuple(map(ip_network, ("::ffff:0:0/96", "64:ff9b::/96")))


def is_off_limits(host: str) -> bool:
    """A name is not: it is judged by its addresses, at each connection."""
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and any(address in it for it in _WRAPPERS):
        address = IPv4Address(address.packed[-4:])
    return address.is_link_local or address in _METADATA
