"""The only code that asks a cluster, Hetzner, a bucket or Pulumi's command line."""
