"""The training loop's termination and side effects, and ``Experiment``."""

import logging

import gin
import numpy as np
import pytest
import torch

import apple
from apple import InputError
from apple.methods.training.preparation import build_training_setup


class SilentRater:
    levels = 2

    def rate(self, step, rng):
        return np.full(len(step.done), np.nan)


class SparseRater(SilentRater):
    call_count = 0

    def rate(self, step, rng):
        self.call_count += 1
        return super().rate(step, rng) if self.call_count % 9 else np.ones(len(step.done))


class SilentHumanRater(SilentRater, apple.HumanRater):
    pass


class CustomNetworkLearner(apple.AppleLearner):
    def __init__(self, env, seed=0):
        super().__init__(env, seed=seed)
        self.networks["extra"] = torch.nn.Linear(2, 2)


@gin.register
class IdealRobotFleet(apple.SimulatedFleet):
    def __init__(self, worlds, count, space):
        super().__init__(worlds, count, space, apple.Robot().ideal())


def create_env(worlds, robot_count=2, **options):
    encoder = apple.StateEncoder(pool=20)
    return apple.JackalVectorEnv(robot_count, worlds, encoder=encoder, **options)


def test_train_rejects_rater_that_only_returns_nan(worlds):
    env = create_env(worlds, 4, period=0.05)
    with pytest.raises(InputError, match=r"SilentRater\.rate returned NaN for 10,000 consecutive"):
        apple.train(apple.AppleLearner(env, SilentRater()), 10)


@pytest.mark.parametrize(
    ("rater_class", "expected_signals"), [(SparseRater, 6), (SilentHumanRater, 0)]
)
def test_unrated_limit_ignores_sparse_and_human_raters(
    worlds, monkeypatch, rater_class, expected_signals
):
    monkeypatch.setattr("apple.methods.apple._MAX_UNRATED_DECISIONS", 20)
    monkeypatch.setattr("apple.methods.apple._MIN_UNRATED_SECONDS", 1)
    learner = apple.AppleLearner(create_env(worlds), rater_class())
    learner.start()
    for _ in range(30):
        learner.advance(100)
    assert learner.signals == expected_signals


def test_train_warns_if_budget_is_already_consumed(worlds, caplog):
    learner = apple.AppleLearner(create_env(worlds))
    apple.train(learner, 4)
    assert "Nothing to train" not in caplog.text
    apple.train(learner, 4)
    assert "Nothing to train: the learner is at 4 signals" in caplog.text


@pytest.mark.parametrize("learner_class", [apple.ApplrLearner, CustomNetworkLearner])
def test_learner_neither_changes_nor_depends_on_global_torch_rng(worlds, tmp_path, learner_class):
    snapshots = []
    for global_seed in (1, 2):
        expected_state = torch.manual_seed(global_seed).get_state()
        learner = learner_class(create_env(worlds))
        assert torch.equal(torch.get_rng_state(), expected_state)
        apple.train(learner, 40, tmp_path / str(global_seed))
        assert torch.equal(torch.get_rng_state(), expected_state)
        snapshots.append(learner.snapshot())
    np.testing.assert_equal(*snapshots)


def test_export_rejects_policy_object(tmp_path):
    with pytest.raises(InputError, match=r"not a TrainedPolicy.*policy\.save"):
        apple.export_policy(apple.load_policy("pretrained"), tmp_path)


def test_config_binds_custom_fleet(worlds):
    bindings = ["Experiment.fleet = @IdealRobotFleet", "Experiment.robots = 3"]
    setup = build_training_setup(apple.load_config("recommended", bindings), worlds)
    env = setup.learner.env
    assert isinstance(env.fleet, IdealRobotFleet)
    assert (env.num_envs, env.space) == (3, setup.experiment.space)
    assert env.robot == apple.Robot().ideal()


def test_custom_fleet_run_resumes(cli):
    command = ("train", "recommended", "--out", "run")
    bindings = ("-p", "Experiment.fleet = @IdealRobotFleet", "-p", "Experiment.robots = 2")
    for options in ((*bindings, "--signals", 4), ("--resume", "--signals", 8)):
        code, output = cli(*command, *options)
        assert code == 0, output
    assert apple.load_policy("run").robot == apple.Robot().ideal()


def test_experiment_rejects_factory_that_returns_no_fleet(worlds):
    with pytest.raises(InputError, match=r"Experiment\.fleet"):
        apple.Experiment(fleet=lambda worlds, count: worlds).make_env(worlds)


@pytest.mark.parametrize(("rates", "is_logged"), [(None, True), ("own", False)])
def test_reduced_planner_frequency_is_logged(worlds, caplog, rates, is_logged):
    robot = apple.Robot(source="files", move_base=apple.MoveBase(planner_frequency=20))
    with caplog.at_level(logging.INFO, "apple"):
        apple.Experiment(robot=robot, robots=1, rates=rates).make_env(worlds)
    assert ("Training replans at 1 Hz" in caplog.text) == is_logged
