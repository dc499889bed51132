"""The runtime's subcommands, each imported only when called."""
