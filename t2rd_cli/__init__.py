"""The `t2rd` command: parses arguments, wires the packages together and prints."""
