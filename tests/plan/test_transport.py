"""No secret crosses the internet in clear text."""

import pytest

from tests.plan.support import SECURE, load, places, refusal, settings, write


def destinations(host):
    url, login = f"http://{host}", {"username": "u", "password": SECURE}
    return {
        "kubeconfigPostback": {"url": f"{url}/put", "token": SECURE},
        "gitops": {"url": f"{url}/fleet", "token": SECURE},
        "objectStorage": {"endpoint": url, "accessKey": SECURE, "secretKey": SECURE},
        "registries": {"mirrors": {"hub": {"endpoints": [url]}}, "logins": {host: login}},
    }


@pytest.mark.parametrize("host", ["example.org", "203.0.113.9:8080", "10.0.0.1.example.org", "localhost.org"])
def test_http_to_the_internet_is_refused(tmp_path, host):
    assert places(refusal(write(tmp_path, settings(**destinations(host)))).problems) == [
        "gitops.url",
        "kubeconfigPostback.url",
        "objectStorage.endpoint",
        "registries.mirrors.hub.endpoints[0]",
    ]


@pytest.mark.parametrize("host", ["127.0.0.1:9000", "localhost", "10.1.2.3", "192.168.0.9", "git.tools.svc"])
def test_http_to_loopback_or_a_private_address_is_allowed(tmp_path, host):
    assert load(tmp_path, **destinations(host)).config.gitops.url == f"http://{host}/fleet"


def test_a_public_repository_needs_no_secret_and_may_use_http(tmp_path):
    assert load(tmp_path, gitops={"url": "http://git.example.org/fleet"}).config.gitops.token is None
