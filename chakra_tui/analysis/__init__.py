"""Queries, statistics, timelines, critical paths and differences."""
