"""Takes a study through its batches, on one process or several."""
