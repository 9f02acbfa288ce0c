"""Every judgement that is made from a name alone."""
