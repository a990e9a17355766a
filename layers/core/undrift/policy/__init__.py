"""What to do about drift, and when. Pure: no call, no clock, no log."""
