"""Clients, and CloudTrail's records and history."""
