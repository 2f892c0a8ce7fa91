from ml.forecasting.missingness import MissingnessModel, RunState
from tests.ml.pmt.factories import sequences_from_text


def test_missingness_depends_on_the_last_zone_and_the_length_of_the_gap():
    missingness = MissingnessModel.fit(
        sequences_from_text(*["ab" * (1 + row % 5) + "c..." + "ab" * 3 for row in range(300)]), 3
    )
    probs = missingness.predict_proba(RunState.at_each_slot(sequences_from_text("abc...a")), 3)
    assert list(probs > 0.5) == [False, False, True, True, True, False, False]
    assert (
        MissingnessModel.fit(sequences_from_text(*["ab" * 50] * 50), 2)
        .predict_proba(RunState.at_each_slot(sequences_from_text("ab")), 0)
        .max()
        < 0.01
    )
