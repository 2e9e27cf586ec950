"""N copies of a task, stepped together inside the training loop."""
