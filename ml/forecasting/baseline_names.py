"""Each baseline's label and meaning, apart from its code so that the web process can read them."""

DESCRIPTIONS = {
    "stay": ("Stay put", "The last known zone. It has one guess only."),
    "favourites": (
        "Stay put, then favourites",
        "The last known zone, then those where the person has been most so far.",
    ),
    "past_frequency": ("Frequency so far", "Where the person has been most so far, by day or by night."),
    "frequency": (
        "Frequency, with hindsight",
        "The paper's baseline: where the person is most over the whole period, the scored slot included.",
    ),
    "blind_frequency": ("Frequency, blind", "The same without the one slot that is being scored."),
    "markov": ("Markov chain", "Where the training people went next from the same zone."),
    "day_before": ("The day before", "The person's last known zone at that time of day, on the day before the start."),
    "nearest": ("Nearest known slot", "The zone of the slot that is closest in time; of two, the earlier."),
}
WITH_HINDSIGHT = ("frequency", "blind_frequency")  # of the next zone; they read later slots, so no lead is over them
