"""Faults to inflict on real brokers, and clients that judge what they see meanwhile."""
