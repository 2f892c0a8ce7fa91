"""What every network shares: devices, checkpoints, weight averaging, learning-rate schedules, ranks and sampling."""
