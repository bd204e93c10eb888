import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apple
from apple import FeedbackDiscretizer, InputError, SimulatedRater


def create_step(speed, bearing=0.0, clearance=0.5, robot_count=1, period=1.0):
    zeros = np.zeros(robot_count)
    return apple.Step(
        **dict.fromkeys(("states", "parameters", "next_states", "progress"), zeros),
        velocity=np.tile([speed, 0.0], (robot_count, 1)),
        bearing=zeros + bearing,
        status=apple.Status(zeros.astype(int), zeros, zeros, zeros, zeros + clearance),
        period=period,
    )


def rate_step(step, levels=3, **options):
    return SimulatedRater(FeedbackDiscretizer(levels, low=0), **options).rate(
        step, np.random.default_rng(0)
    )


@given(st.integers(2, 50), st.lists(st.floats(-5, 5), min_size=1))
def test_discretizer_is_monotonic_with_equal_bins(levels, values):
    discretizer = FeedbackDiscretizer(levels, low=-1, high=3)
    assert (np.diff(discretizer(sorted(values))) >= 0).all()
    assert set(discretizer(values)) <= set(np.arange(levels) / (levels - 1))
    bin_centers = -1 + 4 * (np.arange(levels) + 0.5) / levels
    np.testing.assert_allclose(discretizer(bin_centers), np.linspace(0, 1, levels))


@pytest.mark.parametrize("value", [0.7, 1, np.float32(0.7), np.array(0.7)])
def test_discretizer_maps_scalar_to_scalar(value):
    rating = FeedbackDiscretizer()(value)
    assert isinstance(rating, float) and rating == 0.5
    assert FeedbackDiscretizer(None, low=0, high=2)(value) == pytest.approx(value / 2)


def test_default_rater_scores_speed_along_path():
    max_speed = FeedbackDiscretizer().high
    assert [rate_step(create_step(max_speed, bearing))[0] for bearing in (0, np.pi / 3, np.pi)] == [
        1,
        0.5,
        0,
    ]
    assert rate_step(create_step(max_speed, np.pi / 3), None) == pytest.approx([0.5])


def test_clearance_smoothness_and_mixture_scores():
    assert apple.Clearance()(create_step(1, clearance=0.3)) == [0.3]
    assert apple.Clearance()(create_step(0, clearance=0.3)) == [0]
    smoothness = apple.Smoothness()
    assert [smoothness(create_step(speed))[0] for speed in (0.5, 0.5, 0.75, 0.0)] == [
        0.5,
        1,
        0.75,
        0,
    ]
    assert apple.Mixture([apple.Speed(), apple.Clearance()], [0.5, 2])(create_step(1)) == [1.5]


def test_flaws_match_configured_rates_and_compose():
    fast_step = create_step(9.0, robot_count=4000)
    assert np.unique(rate_step(fast_step, flaws=[apple.Mistakes(0.3)]), return_counts=True)[
        1
    ] / 4000 == pytest.approx([0.15, 0.15, 0.7], abs=0.03)
    assert np.isnan(
        rate_step(fast_step, flaws=[apple.Lapses(0.2), apple.Mistakes(1)])
    ).mean() == pytest.approx(0.2, abs=0.03)
    stopped_step = create_step(0.0, robot_count=4000)
    assert rate_step(
        stopped_step, flaws=[apple.Lapses(0.2), apple.OnlyComplains()]
    ).mean() == pytest.approx(0.2, abs=0.03)
    assert rate_step(
        stopped_step, None, flaws=[apple.Leniency(0.5), apple.Noise(0.1)]
    ).std() == pytest.approx(0.1, abs=0.01)
    assert rate_step(
        create_step(0.0, period=1800), None, flaws=[apple.Leniency(0.1, drift=0.4)]
    ) == pytest.approx([0.3])


def test_delay_distribution_matches_credit_weights():
    rater = SimulatedRater(flaws=[apple.Delay()])
    rng = np.random.default_rng(0)
    weights = apple.Credit().weights(0.5)
    rater.rate(create_step(0.0, robot_count=4000, period=0.5), rng)
    impulse_response = [
        rater.rate(create_step(9.0 * (i == 0), robot_count=4000, period=0.5), rng).mean()
        for i in range(len(weights))
    ]
    assert impulse_response == pytest.approx(weights, abs=0.025)
    # A lognormal with median 1 s and sigma 0.62 has a mean of 1.21 s, before truncation.
    assert weights @ np.arange(len(weights)) * 0.5 == pytest.approx(1.15, abs=0.06)


@pytest.mark.parametrize(
    ("operation", "expected_message"),
    [
        (lambda: FeedbackDiscretizer(1), "between 2"),
        (lambda: FeedbackDiscretizer(2.5), "whole"),
        (lambda: FeedbackDiscretizer(low=3), "below"),
        (lambda: FeedbackDiscretizer()([np.nan]), "finite"),
        (lambda: FeedbackDiscretizer()(np.nan), "finite"),
        (lambda: FeedbackDiscretizer()([[0.7]]), "shape"),
        (lambda: SimulatedRater(flaws=[apple.Delay]), "Flaw object"),
        (lambda: SimulatedRater(criterion=apple.Speed), r"@Speed\(\)"),
    ],
)
def test_invalid_argument_raises_input_error(operation, expected_message):
    with pytest.raises(InputError, match=expected_message):
        operation()
