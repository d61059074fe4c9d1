"""`sovereign demo`."""


def demo() -> None:
    """Run a real `pulumi up` of three regions in a throw-away sandbox, with no Hetzner account."""
    from sovereign.sandbox.demo import run

    run()
