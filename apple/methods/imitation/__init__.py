"""Learning from demonstrations: recordings, parameter fitting and context classification."""
