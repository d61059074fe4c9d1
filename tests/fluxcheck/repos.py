"""Small repositories, written as Python data."""

from dataclasses import replace

import yaml

from sovereign import fluxcheck, plan


def obj(api, kind, name, namespace="app", annotations=None, **rest):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    return {"apiVersion": api, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **rest}


def config_map(name="settings", namespace="app", annotations=None, **data):
    return obj("v1", "ConfigMap", name, namespace, annotations, data=data)


def kustomization(name, path=None, after=(), **spec):
    spec = {
        "path": path or f"./{name}",
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
        "dependsOn": [{"name": each} for each in after],
    } | spec
    spec |= {"interval": "10m", "prune": True}
    return obj("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec=spec)


def namespace(name="app"):
    return obj("v1", "Namespace", name, None)


def helm_repository(**spec):
    spec = {"url": "https://charts.example.com"} | spec
    return obj("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", "flux-system", spec=spec)


def release(chart, version="1.0.0", namespace="flux-system", **spec):
    source = {"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"}
    spec["chart"] = {"spec": {"chart": chart, "version": version, "sourceRef": source}}
    spec.setdefault("interval", "10m")
    return obj("helm.toolkit.fluxcd.io/v2", "HelmRelease", chart, namespace, spec=spec)


def service(name="web", namespace="app", ports=({"name": "http", "port": 80},), **spec):
    return obj("v1", "Service", name, namespace, spec={"ports": list(ports), **spec})


def ingress(name="web", backend="web", port=80, host="a.example.com"):
    target = {"service": {"name": backend, "port": {"number": port}}}
    path = {"path": "/", "backend": target, "pathType": "Prefix"}
    return obj(
        "networking.k8s.io/v1", "Ingress", name, spec={"rules": [{"host": host, "http": {"paths": [path]}}]}
    )


def route(name="web", section="https", **backend):
    spec = {
        "parentRefs": [{"name": "gateway", "sectionName": section}],
        "hostnames": ["a.example.com"],
        "rules": [{"backendRefs": [{"name": "web", "port": 80} | backend]}],
    }
    return obj("gateway.networking.k8s.io/v1", "HTTPRoute", name, spec=spec)


def claim(storage_class):
    return obj("v1", "PersistentVolumeClaim", "data", spec={"storageClassName": storage_class})


def storage_class(name, default=False, provisioner="example.com/disk", **rest):
    notes = {"storageclass.kubernetes.io/is-default-class": "true"} if default else None
    return obj("storage.k8s.io/v1", "StorageClass", name, None, notes, provisioner=provisioner, **rest)


def job(annotations=None, container=None, **spec):
    pod = {"spec": {"containers": [{"name": "run", **(container or {})}]}}
    return obj("batch/v1", "Job", "migrate", annotations=annotations, spec={"template": pod, **spec})


def application(*options):
    source = {"repoURL": "https://example.com/fleet.git", "path": "big"}
    spec = {"source": source, "syncPolicy": {"syncOptions": list(options)}}
    return obj("argoproj.io/v1alpha1", "Application", "big", "argocd", spec=spec)


def write(root, files):
    """A list of objects stands for a repository whose entry holds just those."""
    for path, content in ({"kit/all.yaml": files} if isinstance(files, list) else files).items():
        file = root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        documents = content if isinstance(content, list) else [content]
        file.write_text(
            content if isinstance(content, str) else yaml.safe_dump_all(documents, sort_keys=False)
        )
    return root


def fragment(report):
    """Most tests leave out the namespaces and CRDs that a whole repository has. test_install.py does not."""
    return replace(report, findings=tuple(f for f in report.findings if f.rule != "first-install"))


def check(root, files, **variables):
    return fragment(
        fluxcheck.check([fluxcheck.ClusterInputs(entry="kit", variables=variables)], write(root, files))
    )


def stack_file(root, gitops=None, **settings):
    config = {
        "fqdn": "one.example.com",
        "gitops": {"url": "https://example.com/fleet", "path": "./kit", **(gitops or {})},
        "regions": [{"location": "fsn1"}],
    } | settings
    file = root / "Pulumi.test.yaml"
    file.write_text(yaml.safe_dump({"config": {f"sovereign:{key}": value for key, value in config.items()}}))
    return file


def check_stack(root, files, **settings):
    return fragment(check_whole(root, files, **settings))


def check_whole(root, files, **settings):
    return fluxcheck.check_plan(plan.load(stack_file(root, **settings)), write(root / "repo", files))


def kinds(report):
    return [(f.rule, f.severity) for f in report.findings]


def fault_and_twin(tmp_path, checker, case):
    """What is found and what is expected, for a case's fault and then for its corrected twin."""
    rule, severity, repository, bad, good, settings = case
    for value, expected in ((bad, [(rule, severity)]), (good, [])):
        (root := tmp_path / str(len(expected))).mkdir()
        yield kinds(checker(root, repository(value), **settings)), expected
