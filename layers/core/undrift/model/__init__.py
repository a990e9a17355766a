"""The words that every other package uses. Pure data."""
