"""Few-shot image classification that keeps working when some labels are wrong."""
