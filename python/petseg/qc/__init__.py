"""Quality control: the faults of a scan, the outliers of a cohort, and the scores of a comparison."""
