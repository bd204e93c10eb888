import attrs
import numpy as np
import pytest

import apple
from apple import Demonstration, Imitator, InputError, Moment, ParameterSpace, Robot, Simulator
from apple.sim.adapter import SimulatedPlanner
from apple.sim.playback import Playback

SPACE = ParameterSpace()
ROBOT = Robot().ideal()
LIBRARY = apple.ParameterLibrary().to_array(SPACE)
OPEN_SPACE_INDEX = 3


def record_planner(world, parameters, cycles=60):
    """Return the planner's own commands as two demonstrations: with the goal, and with plans."""
    simulator = Simulator([world], 1, ROBOT)
    simulator.reset(0, 0, 0)
    SimulatedPlanner(simulator, SPACE).set_parameters([parameters])
    simulator.advance(0)
    moments = []
    moments_with_plans = []
    for _ in range(cycles):
        moment = Moment.of(simulator, 0)
        simulator.advance(simulator.period)
        moments.append(moment._replace(command=tuple(simulator.commands[0, ::2])))
        moments_with_plans.append(moments[-1]._replace(plan=simulator.plan(0)))
    with_plans = Demonstration.of(moments_with_plans, ROBOT.lidar.angles, "whole")
    return Demonstration.simulated(moments, simulator, 0, "whole"), with_plans


@pytest.fixture(scope="module")
def recordings(worlds):
    return record_planner(worlds[4], LIBRARY[OPEN_SPACE_INDEX])


def replay_commands(recording, sets=LIBRARY):
    playback = Playback(
        ROBOT,
        SPACE,
        len(sets),
        interval=0.05,
        odometry=recording.odometry,
        ranges=recording.ranges,
        angles=recording.angles,
        route=recording.goal if recording.plans is None else recording.plans,
    )
    return playback.compute_commands(sets)


def compute_agreement(commands, recording):
    return np.isclose(commands, recording.commands, atol=1e-5).all(axis=-1).mean(axis=-1)


@pytest.mark.parametrize("recording_index", [0, 1], ids=["goal", "plans"])
def test_playback_matches_only_recorded_parameter_set(recordings, recording_index):
    fractions = compute_agreement(
        replay_commands(recordings[recording_index]), recordings[recording_index]
    )
    assert fractions[OPEN_SPACE_INDEX] == 1
    assert np.delete(fractions, OPEN_SPACE_INDEX).max() < 0.5


def test_playback_is_invariant_to_translation_and_extra_beams(recordings):
    original = recordings[0]
    shift = np.array([300.0, -70.0])
    rear_angles = np.linspace(2.4, 3.1, 20)
    translated = attrs.evolve(
        original,
        odometry=original.odometry + np.r_[shift, 0, 0, 0],
        goal=original.goal + shift,
        angles=np.r_[original.angles, rear_angles],
        ranges=np.pad(original.ranges, ((0, 0), (0, 20)), constant_values=np.nan),
    )
    assert (
        compute_agreement(replay_commands(translated, LIBRARY[[OPEN_SPACE_INDEX]]), original) > 0.9
    )


def test_playback_rejects_goal_outside_costmap(recordings):
    with pytest.raises(InputError, match="outside the global costmap"):
        replay_commands(attrs.evolve(recordings[0], goal=(0, 25)))


def test_fit_selects_recorded_library_set(recordings):
    fit = Imitator(interval=0, own_speed=False).fit(recordings[0], ROBOT, SPACE, sets=LIBRARY)
    np.testing.assert_array_equal(fit.parameters, LIBRARY[OPEN_SPACE_INDEX])
    assert fit.loss < 1e-9 < fit.default_loss


@pytest.mark.parametrize("speed", [0.25, 0.9])
def test_fit_recovers_recorded_max_vel_x(worlds, speed):
    recording, _ = record_planner(worlds[0], [speed, *LIBRARY[0, 1:]], 40)
    space = ParameterSpace({"max_vel_x": (0.2, 2.0), "vx_samples": (4, 20)})
    fit = Imitator(generations=8).fit(recording, ROBOT, space)
    assert fit.parameters[0] == pytest.approx(speed, abs=0.08)
    assert fit.loss < fit.default_loss / 2
