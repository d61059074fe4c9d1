"""The stand-in for the hcloud provider. It is a client of Hetzner's API, as the real one is."""
