"""Every version pin. `plan/defaults.py` says which of them a running cluster follows."""

K3S = "v1.36.4+k3s1"
CILIUM = "1.20.3"
FLUX_CHART = "2.18.3"
LONGHORN = "1.12.1"
HCLOUD_CSI = "2.22.1"
CLOUD_CONTROLLER = "1.35.0"
AUTOSCALER_CHART = "9.59.0"
AUTOSCALER = "v1.36.1"
KURED_CHART = "6.1.0"
UPGRADE_CONTROLLER = "v0.20.1"
BUSYBOX_IMAGE = "rancher/mirrored-library-busybox:1.36.1"
KUBECTL_IMAGE = "rancher/kubectl:v1.30.3"
SERVER_IMAGE = "ubuntu-24.04"

# The Flux release that each version of the flux2 chart installs.
FLUX_OF_CHART = {"2.14.1": "2.4.0", "2.18.3": "2.8.5"}

# What OpenOva's tofu layer installs, and so what its kit expects.
OPENOVA_K3S = "v1.31.4+k3s1"
OPENOVA_CILIUM = "1.16.5"
OPENOVA_FLUX_CHART = "2.14.1"
OPENOVA_GATEWAY_API = "v1.1.0"
OPENOVA_MANIFEST = (
    "https://github.com/kubernetes-sigs/gateway-api/releases/download/"
    f"{OPENOVA_GATEWAY_API}/experimental-install.yaml"
)
OPENOVA_PROVIDER_HCLOUD = "v0.4.0"

# The SHA-256 of each file that a node downloads and that is pinned here.
# Each was read in at least two unrelated projects that pin the same file.
K3S_CHECKSUMS = {
    "v1.36.4+k3s1": {
        "k3s": "835873f37245fc615f547a2fe2af9402a347875f13fa64a1f136de644955ea3f",
        "k3s-arm64": "c920706346d5ad4e5cd3c7bf1bb09ce71ebe07fec829e513e40f1caf98aed8bb",
    },
    "v1.31.4+k3s1": {
        "k3s": "74897e4af26ea383ce50f445752f40ca63a0aef0d90994fb74073c43063eeeb2",
        "k3s-arm64": "eff4cc82c8c057bd2dc432025b933616637dcf3df91e9e06720d9208743640d3",
    },
}
MANIFEST_CHECKSUMS = {OPENOVA_MANIFEST: "10f322744a005d4e73e2b067e95fecd4cfec619dc7564930b488c296bfa3bec1"}

# The conda-forge packages behind each program that runs on the operator's machine.
PROGRAMS = {
    "pulumi": ("pulumi-core==3.125.0", "pulumi-sdk-python==3.125.0"),
    "etcd": ("etcd==3.4.16",),
    "kube-apiserver": ("kubernetes-server==1.34.3",),
    "kubectl": ("kubernetes-client==1.34.3",),
    "flux": ("flux==2.8.8",),
    "minio": ("minio-server==2025.01.20.14.49.07",),
    "shellcheck": ("shellcheck==0.11.0",),
}
