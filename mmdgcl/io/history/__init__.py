"""Counts and entries over time: the SQLite store, a reader of CSV logs, and summaries."""
