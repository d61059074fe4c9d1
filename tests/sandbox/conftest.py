import pytest

from sovereign.sandbox import Sandbox
from tests.sandbox.support import found


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The daemon must reach its clusters directly, also on a machine that has a proxy.
        for name, value in {"https_proxy": "http://127.0.0.1:1", "no_proxy": "example.org"}.items():
            patch.setenv(name, value)
        with Sandbox(tmp_path_factory.mktemp("sandbox")) as sandbox:
            found(sandbox)
            yield sandbox
