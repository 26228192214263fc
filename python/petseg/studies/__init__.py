"""Work on many scans or many settings."""
