"""The estimator from scans to diagnoses."""
