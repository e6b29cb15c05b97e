"""One module for each subcommand of `t2rd`."""
