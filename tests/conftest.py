import signal

import hcloud
import pytest

from sovereign.sandbox import hetzner
from sovereign.sandbox.client import TOKEN
from sovereign.sandbox.hetzner.server import ApiServer
from sovereign.sandbox.state import SandboxState
from tests.live.loopback import dead


@pytest.fixture
def ctrl_c():
    """Lets SIGINT reach child processes. A run in the background ignores it, and they would inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session", autouse=True)
def no_hetzner():
    """Hides the developer's token. HCLOUD_ENDPOINT wins over every setting, so any call stays on loopback."""
    with pytest.MonkeyPatch.context() as patch, dead() as url:
        patch.delenv("HCLOUD_TOKEN", raising=False)
        patch.delenv("HCLOUD_TOKEN_FILE", raising=False)
        patch.setenv("HCLOUD_ENDPOINT", url)
        yield url


@pytest.fixture(scope="session", autouse=True)
def own_build_cache(tmp_path_factory):
    """Keeps the builds of `sovereign check` out of the developer's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOVEREIGN_CHECK_CACHE", str(tmp_path_factory.mktemp("builds")))
        yield


@pytest.fixture
def api(tmp_path, monkeypatch):
    """The sandbox's Hetzner API by itself, with no cluster behind it."""
    monkeypatch.setenv("no_proxy", "*")
    world = SandboxState(tmp_path)
    world.remember(range="127.16.0.0/20")
    with ApiServer(hetzner.open_project(world)) as server:
        world.endpoint, server.world = server.endpoint, world
        server.library = hcloud.Client(TOKEN, server.endpoint, poll_interval=0.01)
        yield server
