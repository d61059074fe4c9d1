"""The objects that several add-ons make in the same way."""

from dataclasses import dataclass

from sovereign.plan import RegionPlan
from sovereign.plan.model import Version
from sovereign.plan.secrets import SYSTEM
from sovereign.render.addons.model import ObjectRef, Released
from sovereign.render.inputs import ResolvedInputs
from sovereign.render.kube import Object, make
from sovereign.render.text import to_yaml

RBAC = "rbac.authorization.k8s.io"
# From this release on, a HelmChart takes `failurePolicy: retry` and `serverSide`.
_NEWER_HELM_CHART = Version(1, 36, 4, 1)


@dataclass(frozen=True)
class AddonChart:
    """A chart that k3s installs. Its object, its marker and its condition all follow from this."""

    release: str
    repo: str
    name: str
    """Its name in the repository."""
    namespace: str = SYSTEM

    @property
    def ref(self) -> ObjectRef:
        return ObjectRef.chart(self.release)

    @property
    def released(self) -> Released:
        return Released(self.release, self.namespace)

    def body(
        self,
        region: RegionPlan,
        inputs: ResolvedInputs,
        version: str,
        values: Object,
        *,
        handed_to_flux: bool = False,
    ) -> Object:
        running = Version.of(inputs.history.k3s_version or region.k3s_version)
        spec = {
            "repo": self.repo,
            "chart": self.name,
            "version": version,
            "targetNamespace": self.namespace,
            "createNamespace": True,
            "bootstrap": True,
            # The default would uninstall a failed release.
            "failurePolicy": "retry" if running >= _NEWER_HELM_CHART else "abort",
            "timeout": "10m0s",
            "valuesContent": to_yaml(values),
        }
        if handed_to_flux and running >= _NEWER_HELM_CHART:
            # After a server-side install, the manager `helm` would keep every field that the kit leaves out.
            spec["serverSide"] = "false"
        return make(*self.ref, spec=spec)


def workload(ref: ObjectRef, selector: dict[str, str], pod: Object) -> Object:
    """A Deployment or a DaemonSet."""
    template = {"metadata": {"labels": selector}, "spec": pod}
    return make(*ref, spec={"selector": {"matchLabels": selector}, "template": template})


def cluster_role_binding(name: str, *, role: str, account: str, namespace: str) -> Object:
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    return make(f"{RBAC}/v1", "ClusterRoleBinding", None, name, roleRef=reference, subjects=subjects)
