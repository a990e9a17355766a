"""The loop that keeps one resource at its baseline, and the sweep that finds what events missed."""
