"""From TFRecords to batches, in NumPy."""
