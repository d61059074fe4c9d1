"""The stack files and edits that the tests of reviews and updates start from."""

from tests.review.world import BACKUPS, HA, MESH, edited, stack

SOLO = stack()
BIG = stack(HA)
FIVE = edited(BIG, {"regions.0.controlPlane.count": 5})
THREE = stack("fsn1", "hel1", "nbg1", **MESH)
SAVED = stack(HA, **BACKUPS)
RESTORED = edited(SAVED, {"regions.0.restore.snapshot": "monday"})
SPLIT = stack("fsn1", {"location": "hel1", "stack": "prod-hel1", "controlPlane": {"count": 5}}, **MESH)
PART = {"partOf": "prod", "region": "hel1"}
LONGHORN = stack(HA, storage="longhorn")
NO_WORKERS = {"regions.0.workers": None, "regions.0.controlPlane.schedulable": True}
CPS = ("cp1", "cp2", "cp3")


BASE = stack(HA | {"pools": {"db": {"publicAddress": False}}}, "hel1", **MESH, **BACKUPS)
BASE["objectStorage"]["buckets"]["other"] = {}
INPUTS = {"orgName": "Org", "orgEmail": "ops@example.org", "bucket": "backups"}
OPENOVA = BASE | {"profile": "openova", "openova": INPUTS}
