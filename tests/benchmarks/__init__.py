"""The speed and memory targets, measured beside their peers. Run them with `make bench`."""
