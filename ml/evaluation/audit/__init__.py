"""Privacy attacks on generated data. Each runs on the members of the training data and on a control of non-members."""
