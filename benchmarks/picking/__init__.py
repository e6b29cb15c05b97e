"""Pick-any, on scanned objects and before insert."""
