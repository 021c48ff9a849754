"""Tasks, and what runs any of them: threads, executors and evaluators."""
