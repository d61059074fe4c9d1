"""One region's objects, applied under Pulumi's mocks to a cluster in memory."""

import asyncio
import base64
import contextvars
import logging
from types import SimpleNamespace

import pulumi
import pytest
from google.protobuf.json_format import MessageToDict
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.stack import run_pulumi_func

from sovereign import SovereignConfig, plan
from sovereign.components import rendering
from sovereign.components.run.delivery import Delivery
from sovereign.config import Secret
from sovereign.errors import Source, SovereignError
from sovereign.render.inputs import ClusterHistory, stand_in
from sovereign.render.kube import StagedManifest, make
from tests.components.mocks import is_secret
from tests.live.kube.fake import Fake

SETTINGS = {
    "fqdn": "t.example.org",
    "gitops": {"url": "https://a.invalid"},
    "regions": [{"location": "fsn1"}],
}
FLUX = "kustomize.toolkit.fluxcd.io/v1"
NAMESPACE = make("v1", "Namespace", None, "shop")
SECRET = make("v1", "Secret", "shop", "db", stringData={"password": "new"})
KIT = make(FLUX, "Kustomization", "flux-system", "kit", spec={"path": "./kit"})


def chart(values):
    return make("helm.cattle.io/v1", "HelmChart", "kube-system", "chart", spec={"repo": "r", **values})


class Engine(pulumi.runtime.Mocks, MockMonitor, logging.Handler):
    def __init__(self, stored, reaches):
        MockMonitor.__init__(self, self)
        logging.Handler.__init__(self, logging.WARNING)
        self.stored, self.reaches = stored, reaches
        self.requests, self.warnings, self.reads = {}, [], 0

    def emit(self, record):
        self.warnings.append(record.getMessage())

    def call(self, args):
        return {}

    def new_resource(self, args):
        if args.resource_id:
            self.reads += 1
            return args.resource_id, args.inputs | ({"metadata": {"uid": "1"}} if self.reaches else {})
        if "metadata" not in args.inputs:
            return args.name, {}
        fields = {f"f:{key}": {} for key in args.inputs}
        owners = [{"manager": "sovereign", "operation": "Apply", "fieldsV1": fields}]
        metadata = args.inputs["metadata"] | {"managedFields": owners}
        return args.name, args.inputs | {"metadata": metadata} | self.stored

    def RegisterResource(self, request):
        self.requests[request.name.rpartition("/")[2]] = request
        return super().RegisterResource(request)


@pytest.fixture
def deliver(monkeypatch):
    def deliver(bodies, cluster, *, preview=False, stored=None, reaches=True, **settings):
        """`bodies` may be a function of the inputs. `stored` overrides the outputs of every object."""

        def objects(_, inputs):
            return [StagedManifest("flux", b) for b in (bodies(inputs) if callable(bodies) else bodies)]

        monkeypatch.setattr(rendering, "objects", objects)
        region = plan.of(SovereignConfig.model_validate(SETTINGS | settings)).regions[0]
        engine, logger = Engine(stored or {}, reaches), logging.Logger("pulumi")
        logger.addHandler(engine)

        async def program():
            parent = pulumi.ComponentResource("test:index:Region", "region")
            rollout, kubeconfig = SimpleNamespace(region=region, record={}), pulumi.Output.from_input("")
            delivery = Delivery(rollout, kubeconfig, "cp1", parent, parent, cluster, Source())
            await delivery.apply(rendering.Rendering(region, [stand_in(region)], ClusterHistory()), "flux")

        async def main():
            pulumi.runtime.set_mocks(engine, "fleet", "prod", preview, logger, engine)
            pulumi.runtime.settings._get_rpc_manager().clear()
            pulumi.runtime.settings.SETTINGS.outputs.clear()
            await run_pulumi_func(program)

        contextvars.Context().run(asyncio.run, main())
        return engine

    return deliver


def suspended_kit():
    fields = {"f:spec": {"f:suspend": {}}}
    owners = [{"manager": "kubectl-patch", "operation": "Update", "apiVersion": FLUX, "fieldsV1": fields}]
    metadata = KIT["metadata"] | {"resourceVersion": "1", "managedFields": owners}
    return KIT | {"metadata": metadata, "spec": {"suspend": True}}


@pytest.mark.parametrize("preview", [True, False])
def test_only_a_missing_object_is_replaced_when_it_changes(deliver, preview):
    requests = deliver([SECRET, KIT], Fake(KIT), preview=preview).requests
    assert (list(requests["db"].replaceOnChanges), requests["db"].deleteBeforeReplace) == (["*"], True)
    assert not requests["kit"].replaceOnChanges


def test_no_object_counts_as_missing_in_a_cluster_that_does_not_answer(deliver):
    assert not deliver([SECRET], None, preview=True).requests["db"].replaceOnChanges


@pytest.mark.parametrize(("preview", "written"), [(True, []), (False, ["kit"])])
def test_both_warn_of_a_suspension_and_only_an_update_writes(deliver, preview, written):
    cluster = Fake(suspended_kit())
    (warning,) = deliver([NAMESPACE, SECRET, KIT], cluster, preview=preview).warnings
    assert "Kustomization kit in fsn1 is suspended" in warning
    assert [name for _, name in cluster.writes] == written


def test_an_update_fails_when_the_provider_skipped_a_change(deliver):
    with pytest.raises(SovereignError, match="did not apply the changes to Secret/shop/db"):
        deliver([SECRET], Fake(SECRET), stored={"data": {"password": "b2xk"}}, reaches=False)


def test_an_object_that_a_webhook_altered_fails_nothing(deliver):
    assert deliver([KIT], Fake(KIT), stored={"spec": {"path": "./altered"}}).reads == 1


def test_a_provider_that_skipped_no_change_is_not_asked(deliver):
    assert deliver([SECRET, KIT], Fake(SECRET, KIT), reaches=False).reads == 0


@pytest.mark.parametrize(("stage", "expected"), [(600, ["120s", "600s"]), (10, ["10s", "10s"])])
def test_a_deletion_has_a_short_deadline_unless_helm_must_run(deliver, stage, expected):
    requests = deliver([KIT, chart({})], None, preview=True, timeouts={"stage": stage}).requests
    assert [requests[name].customTimeouts.delete for name in ("kit", "chart")] == expected


@pytest.mark.parametrize(
    "secret",
    [
        lambda inputs: f"password: {inputs.reveal(Secret('x'))}",
        lambda inputs: base64.b64encode(inputs.mesh_ca.key.encode()).decode(),
        lambda inputs: [{"token": inputs.hcloud_token}],
        lambda inputs: {inputs.agent_token: "as a key"},
    ],
)
def test_any_field_that_holds_a_secret_is_a_pulumi_secret(deliver, secret):
    def bodies(inputs):
        public = [inputs.mesh_ca.certificate, inputs.load_balancer_ip, inputs.ssh_key_name]
        return [chart({"hidden": secret(inputs), "public": public}), KIT, SECRET]

    requests = deliver(bodies, None, preview=True).requests
    spec = MessageToDict(requests["chart"].object)["spec"]
    assert [key for key, value in spec.items() if is_secret(value)] == ["hidden"]
    assert is_secret(MessageToDict(requests["db"].object)["data"])
    sealed = {name for name, request in requests.items() if "metadata" in request.additionalSecretOutputs}
    assert sealed == {"chart", "db"}
