"""What everything else stands on: errors, limits, arrays, messages and files."""
