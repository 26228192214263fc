"""The clustering methods that Jaakkola et al. 2025 compared, and their preprocessing."""
