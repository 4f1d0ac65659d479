"""Choose a backend for a job, and stand between it and the caller's arrays."""
