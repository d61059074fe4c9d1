"""Everything that asks a cluster, or changes it."""
