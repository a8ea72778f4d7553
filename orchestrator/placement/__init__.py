"""Where the dispatcher, the workers and the managed servers run: in this process, or on Ray."""
