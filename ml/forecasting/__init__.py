"""The jobs that train a mobility model, forecast with it and fill gaps, with their baselines and scores."""
