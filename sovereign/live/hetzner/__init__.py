"""Everything that we ask of Hetzner's API ourselves, without Pulumi's provider."""
