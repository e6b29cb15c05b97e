"""One file per method. A file's `METHOD` becomes available as `--method FILE_NAME`."""
