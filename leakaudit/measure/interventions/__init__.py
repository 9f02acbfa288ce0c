"""Changes to the calls of a rerun that remove one kind of leak each."""
