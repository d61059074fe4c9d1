import pulumi
import pulumi_kubernetes as kubernetes

from sovereign import Sovereign, SovereignConfig

shop = Sovereign(
    "shop",
    SovereignConfig(
        fqdn="program.example.org",
        regions=[{"location": "fsn1", "workers": {"count": 1}}],
        secrets=[{"name": "database", "namespace": "shop", "data": {"password": {"generate": 24}}}],
        timeouts={
            "api": 120,
            "boot": 180,
            "nodes": 90,
            "drain": 60,
            "upgrade": 60,
            "probe": 20,
            "stage": 120,
        },
    ),
)
kubernetes.core.v1.ConfigMap(
    "greeting",
    metadata={"name": "greeting", "namespace": "default"},
    data={"text": "hello"},
    opts=pulumi.ResourceOptions(provider=shop.providers["fsn1"]),
)
pulumi.export("kubeconfig", shop.kubeconfig)
