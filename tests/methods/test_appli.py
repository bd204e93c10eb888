import attrs
import numpy as np
import pytest

import apple
from apple import AppldLearner, AppliLearner, Imitator, InputError, JackalVectorEnv
from apple.configs.loader import load_config
from apple.methods.appld import cut_at_changes
from apple.methods.training.checkpoint import Checkpoint

FAST_IMITATOR = Imitator(generations=2)
DEFAULT_SET = apple.ParameterLibrary().sets["default"]


@pytest.fixture(scope="module")
def env(worlds):
    return JackalVectorEnv(1, worlds, encoder=apple.StateEncoder(pool=5), period=0.25)


def create_corridor_demonstration(*segments, kind="slow"):
    """Return straight driving, from segments of (seconds, speed, corridor width)."""
    rows = [(v, width) for seconds, v, width in segments for _ in range(round(10 * seconds))]
    v, width = np.transpose(rows)
    angles = np.linspace(-2.35, 2.35, 360)
    zeros = np.zeros(len(v))
    return apple.Demonstration(
        kind=kind,
        times=np.arange(len(v)) / 10,
        odometry=np.column_stack([np.cumsum(v) / 10, zeros, zeros, v, zeros]),
        ranges=width[:, None] / 2 / abs(np.sin(angles)),
        angles=angles,
        commands=np.column_stack([v, zeros]),
        goal=(15, 0),
    )


def select_speed(policy, width):
    demonstration = create_corridor_demonstration((0.2, 0.5, width))
    readings = apple.Readings(
        demonstration.ranges, demonstration.angles, np.zeros((2, 1, 2)), np.zeros((2, 2))
    )
    policy.reset(0)
    return policy.select(policy.encoder.encode(readings))[0, 0]


NARROW = (2, 0.25, 1.2)
WIDE = (2, 1.4, 8.0)


def test_appli_reproduces_demonstrated_speed_per_context(env, tmp_path):
    create_corridor_demonstration(NARROW, kind="failure").save(tmp_path / "a.safetensors")
    create_corridor_demonstration(WIDE).save(tmp_path / "b.safetensors")
    policy = apple.train(AppliLearner(env, tmp_path, imitator=Imitator(generations=6)), 6000)
    assert select_speed(policy, 1.3) < 0.4
    assert select_speed(policy, 7.0) > 1.2
    assert len(policy.library) == 3 and policy.library.sets["set 0"] == DEFAULT_SET


def test_appld_finds_contexts_in_one_demonstration(env):
    run = create_corridor_demonstration(NARROW, WIDE, kind="whole")
    policy = apple.train(AppldLearner(env, [run], imitator=Imitator(generations=6)), 2000)
    assert select_speed(policy, 1.3) < 0.4
    assert select_speed(policy, 7.0) > 1.2


def test_cut_at_changes_returns_exact_change_points():
    segments = cut_at_changes(
        create_corridor_demonstration(NARROW, (3, 1.4, 8.0), NARROW), 2.0, 1.5
    )
    assert [np.flatnonzero(rows)[[0, -1]].tolist() for rows in segments] == [
        [0, 19],
        [20, 49],
        [50, 69],
    ]
    assert len(cut_at_changes(create_corridor_demonstration((7, 1.0, 2.0)), 2.0, 1.5)) == 1
    assert len(cut_at_changes(create_corridor_demonstration((0.2, 1.0, 2.0)), 2.0, 1.5)) == 1


def test_takeovers_with_same_library_set_form_one_context(env):
    takeovers = [create_corridor_demonstration(WIDE), create_corridor_demonstration((2, 1.5, 6.0))]
    policy = apple.train(AppliLearner(env, takeovers, library=apple.ParameterLibrary()), 3000)
    published = apple.ParameterLibrary().sets
    assert list(policy.library.sets.values()) == [DEFAULT_SET, published["open space"]]
    assert select_speed(policy, 7.0) == published["open space"]["max_vel_x"]


def test_run_resumed_between_takeovers_fits_same_sets(env, tmp_path):
    def create_learner():
        return AppliLearner(env, failures=1, slow_spots=1, imitator=FAST_IMITATOR, seed=3)

    stopped = create_learner()
    run = apple.Run.create(tmp_path)
    stopped.start()
    stopped.advance(64)
    Checkpoint(tmp_path / "checkpoint").save(stopped, [])
    assert select_speed(stopped.freeze(), 2.0) == DEFAULT_SET["max_vel_x"]
    resumed = apple.train(create_learner(), 64, run)
    assert len(resumed.library) == 3
    assert resumed.library == apple.train(create_learner(), 64).library


@pytest.mark.parametrize("preset", ["appli", "appld"])
def test_preset_library_configures_discrete_apple(cli, preset):
    overrides = ("-p", "Imitator.generations = 1", "-p", "Experiment.robots = 1")
    code, output = cli("train", preset, "--signals", 100, "--out", "run", *overrides)
    assert code == 0, output
    assert apple.Run("run").read_metrics()[-1]["signals"] == 100
    learned = apple.load_policy("run").library
    bindings = ["LibraryPolicy.library = @LearnedLibrary()", "LearnedLibrary.run = 'run'"]
    config = load_config("paper_discrete", [*bindings, "Experiment.robots = 1"])
    with config.applied():
        discrete = config.build("Experiment").make_learner()
    assert discrete.freeze().library == learned
    assert len(learned) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"failures": 0, "slow_spots": 0}, "needs a takeover"),
        ({"confidence": 80}, "between 0 and 1"),
        ({"window": 0}, "AppliLearner.window"),
        ({"demonstrations": "nowhere"}, "no demonstrations"),
        ({"library": apple.ParameterLibrary({"a": {"max_vel_x": 1}})}, "does not fit"),
        ({"imitator": Imitator}, "with brackets"),
    ],
)
def test_invalid_argument_raises_input_error(env, options, message):
    with pytest.raises(InputError, match=message):
        AppliLearner(env, **options)


def test_train_raises_if_no_takeover_occurs(worlds):
    empty = attrs.evolve(worlds[0], circles=np.empty((0, 3)))
    env = JackalVectorEnv(1, [empty], rules=apple.Rules(time_limit=0.5))
    with pytest.raises(InputError, match="no reason to take over"):
        apple.train(AppliLearner(env, failures=1, slow_spots=0), 10)
