"""The subcommands that train and compare many runs."""
