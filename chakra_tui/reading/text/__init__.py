"""ASTRA-sim's text workloads."""
