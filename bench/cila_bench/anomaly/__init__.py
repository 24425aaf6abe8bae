"""Cila beside the usual anomaly detectors, on the same features of the same recordings."""
