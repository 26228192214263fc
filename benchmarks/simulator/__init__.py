"""A PET simulator with known truth. It imports nothing from petseg.

Anatomy comes from public atlases, warped at random. Organs are uneven, breathe and drift. The image is blurred,
projected, given Poisson counts and reconstructed.
"""
