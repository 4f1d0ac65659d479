"""Headers that compute in integers. Each array holds 32-bit whole numbers, which share one exponent."""
