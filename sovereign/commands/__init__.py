"""The `sovereign` command, and what its subcommands do beyond the other layers."""
