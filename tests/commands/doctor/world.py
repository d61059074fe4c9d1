"""A sandbox with a built stack for the doctor to examine."""

import asyncio
import json
import threading
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from sovereign.commands.doctor import examine, settings, smoke
from sovereign.live.kube.client import KubeClient, path_of
from sovereign.observed import queries
from tests.commands.doctor import healthy
from tests.live.loopback import Answer, serve

DONE = {"phase": "Succeeded"}
BALANCED = {"loadBalancer": {"ingress": [{"ip": "::1"}, {"ip": "127.0.0.1"}]}}


def reply(body, status=200):
    return Answer(status, json.dumps(body), (("Content-Type", "application/json"),))


class FakeRegion:
    """Answers as a healthy cluster, keeps what is applied, and ends its pods as `pods` says."""

    def __init__(self, region, stack):
        self.seen = healthy.evidence(region)
        self.applied, self.alive = [], set()
        self.pods = {"volume": DONE, "mesh": DONE, "balanced": BALANCED}
        self.refuses = lambda request: False
        self.waited_on = threading.Event()
        self.url, self.requests = stack.enter_context(serve(self.answer))

    def answer(self, request):
        url = urlsplit(request.path)
        if self.refuses(request):
            return reply({"message": "denied by policy"}, 403)
        if request.method == "PATCH":
            self.applied.append(json.loads(request.body))
            self.alive.add(url.path)
        elif request.method == "DELETE":
            self.alive = {path for path in self.alive if url.path.rpartition("/")[2] not in path.split("/")}
        elif url.path in self.alive:
            self.waited_on.set()
            return reply({"metadata": {}, "status": self.pods.get(url.path.rpartition("/")[2], {})})
        elif url.path != "/readyz":
            fields = parse_qs(url.query).get("fieldSelector", [""])[0]
            if url.path.endswith("/events") and "/sovereign-smoke-" in url.path:
                return reply({"items": self.seen[queries.SERVICE_EVENTS]})
            for query, items in self.seen.cluster.answers.items():
                metadata = {"namespace": query.namespace, "name": None}
                path = path_of({"apiVersion": query.api_version, "kind": query.kind, "metadata": metadata})
                if (path, query.fields) == (url.path, fields):
                    return reply({"items": items})
            return reply({"message": "not found"}, 404)
        return reply({})

    def made(self, kind):
        return {body["metadata"]["name"]: body for body in self.applied if body["kind"] == kind}

    def page(self, host):
        """What an ingress controller would serve, by following Ingress, Service and Pod."""
        for rule in (rule for ingress in self.made("Ingress").values() for rule in ingress["spec"]["rules"]):
            if rule["host"] == host:
                return self.backend(rule["http"]["paths"][0]["backend"]["service"]["name"])
        return None

    def backend(self, service):
        selector = self.made("Service")[service]["spec"]["selector"]
        pods = [pod for pod in self.made("Pod").values() if pod["metadata"]["labels"] == selector]
        return environment(pods[0]["spec"]["containers"][0])["PAGE"] if pods else None


def environment(container):
    return {each["name"]: each["value"] for each in container["env"]}


async def connected(cluster, namespace, pod, container, command):
    listed = [each for region in healthy.plan().regions for each in healthy.connections(region)]
    return json.dumps(listed if container == "kvstoremesh" else {"cluster-mesh": {"clusters": listed}})


class World:
    def __init__(self, stack, monkeypatch, **changes):
        self.plan = healthy.plan(**changes)
        monkeypatch.setattr(settings, "_with_secrets", lambda plan: plan)
        monkeypatch.setattr(KubeClient, "execute", connected)
        self.regions = {region.name: FakeRegion(region, stack) for region in self.plan.built}
        url, self.fetched = stack.enter_context(serve(self.balance))
        monkeypatch.setattr(smoke, "HTTP_PORT", urlsplit(url).port)
        self.states = {}
        for name, fake in self.regions.items():
            for kit in fake.seen[queries.KUSTOMIZATIONS]:
                kit["spec"]["postBuild"]["substitute"]["SOVEREIGN_LB_IP"] = "127.0.0.1"
            kubeconfig = healthy.kubeconfig(fake.url)
            self.states[name] = replace(fake.seen.state, kubeconfig=kubeconfig, load_balancer_ip="127.0.0.1")

    def balance(self, request):
        # All regions share this one address, so it serves the pages of all.
        pages = [page for fake in self.regions.values() if (page := fake.page(request.headers["Host"]))]
        if request.headers["Host"] == "127.0.0.1":
            served = (fake for fake in self.regions.values() if "balanced" in fake.made("Service"))
            pages = [fake.backend("balanced") for fake in served]
        return Answer(200 if pages else 404, " ".join(pages))

    def examine(self, **options):
        stack = SimpleNamespace(name="prod", plan=self.plan, regions=self.states, records={}, deployment={})
        self.told = []
        self.findings = asyncio.run(examine(stack, tell=self.told.append, **options))
        return {(f.region, f.check): f.status for f in self.findings}

    def smoke(self):
        found = self.examine(with_smoke=True)
        return {
            region: {c[6:]: status for (r, c), status in found.items() if r == region and c[:6] == "smoke-"}
            for region in self.regions
        }

    def message(self, region, check):
        return next(f.message for f in self.findings if (f.region, f.check) == (region, check))

    @property
    def left(self):
        return {path for fake in self.regions.values() for path in fake.alive}
