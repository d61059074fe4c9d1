import pytest

from sovereign.fluxcheck import cache


@pytest.fixture(autouse=True)
def builds(tmp_path_factory, monkeypatch):
    """Gives each test an empty cache, so that no test depends on what another has built."""
    folder = tmp_path_factory.mktemp("cache") / "builds"
    monkeypatch.setenv(cache.FOLDER_VARIABLE, str(folder))
    return folder
