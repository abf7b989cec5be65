"""Check, apply and revert a vendor's patches on a DALI tree."""
