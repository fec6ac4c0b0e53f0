"""The four `next_frame_basic` models, and their parts."""
