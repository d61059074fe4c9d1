"""Packed user-data of the largest server, for each example and for the OpenOva profile."""

from benchmarks.bench import KEY
from sovereign import SovereignConfig, data, plan
from sovereign.render import userdata
from sovereign.render.inputs import stand_in
from sovereign.render.objects import objects

OPENOVA = {
    "profile": "openova",
    "fqdn": "harbour.example.org",
    "clusterMeshName": "harbour-fsn",
    "clusterMeshId": 1,
    "sshPublicKeys": [KEY],
    "gitops": {"url": "https://github.com/openova-io/openova"},
    "openova": {
        "orgName": "Harbour",
        "orgEmail": "ops@example.org",
        "harborRobotToken": "x",
        "bucket": "backups",
    },
    "objectStorage": {"region": "fsn1", "accessKey": "x", "secretKey": "x"},
    "regions": [
        {"location": location, "controlPlane": {"count": 3}, "workers": {"count": 2}}
        for location in ("fsn1", "hel1", "nbg1")
    ],
}


def largest(sovereign: plan.Plan) -> int:
    sizes = []
    for region in sovereign.built:
        material = stand_in(region)
        sizes += map(
            len, userdata.packed(userdata.of_region(region, material, objects(region, material))).values()
        )
    return max(sizes)


def main() -> None:
    plans = {file.name: plan.load(file) for file in sorted(data.STACKS.glob("Pulumi.*.yaml"))}
    plans["profile: openova"] = plan.of(SovereignConfig.model_validate(OPENOVA))
    for name, sovereign in plans.items():
        print(f"{name}: {largest(sovereign):,} bytes")
    print(f"target: under {18 * 1024:,}")


if __name__ == "__main__":
    main()
