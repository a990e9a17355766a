"""The key that encrypts a cluster's secrets."""
