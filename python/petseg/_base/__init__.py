"""Threads, progress, limits and small helpers that know nothing of scans."""
