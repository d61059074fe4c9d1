"""A gateway's cloud-config. It holds no secret."""

from sovereign.config import SovereignConfig
from sovereign.plan import addresses
from sovereign.plan.model import GatewayPlan
from sovereign.render import host
from sovereign.render.host import ETC, UNITS, HostFile
from sovereign.render.text import template, verbatim

UNIT = "sovereign-gateway"
# The MTU of Hetzner's private networks, less the headers of IP and TCP.
_SEGMENT_BYTES = 1450 - 40
# In no region's default window, since a node that starts may have to pull images.
_REBOOT_TIME = "01:30"


def cloud_config(config: SovereignConfig, gateway: GatewayPlan) -> str:
    settings = {
        "PRIVATE_RANGE": f"{gateway.private_ip}/32",
        "ADDRESS_SECONDS": config.timeouts.private_address,
        "STAGE_SECONDS": config.timeouts.stage,
    }
    rules = template("gateway.nft", network=addresses.NETWORK, segment=_SEGMENT_BYTES)
    files = [
        *host.base_files(config, ["nftables", *host.hardening_packages(config)], _REBOOT_TIME),
        # sshd takes the first value that it reads, and this name sorts before that of the nodes' settings.
        HostFile("/etc/ssh/sshd_config.d/00-jump.conf", verbatim("sshd-jump.conf")),
        HostFile(f"{ETC}/boot.env", template("boot.env", settings=settings), "0600"),
        HostFile(f"{ETC}/gateway.nft", rules),
        HostFile(f"{ETC}/gateway.sh", host.script("gateway"), "0700"),
        HostFile(f"{UNITS}/{UNIT}.service", verbatim("gateway.service")),
    ]
    return template(
        "cloud-config.yaml",
        keys=[],
        files=[
            {"path": file.path, "content": file.content, "permissions": file.mode}
            for file in files
            if file.content is not None
        ],
        # nftables.service deletes every rule when it starts or stops, and forwarding would stay on.
        calls=[host.RELOAD_SSH, ("mask", "nftables.service")],
        units=[UNIT, host.PACKAGES_UNIT],
    )
