"""`t2rd adapt`, on real photographs and in a path-traced cell."""
