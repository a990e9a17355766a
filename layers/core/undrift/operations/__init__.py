"""What people ask for: baselines, `fix` and `undo`, pauses, discovery, and adopting newcomers."""
