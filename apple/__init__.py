"""Teach a robot's navigation planner to choose its own parameters from good job / bad job."""

import gymnasium

from apple import configs as configs
from apple import envs as envs
from apple import evaluation as evaluation
from apple import feedback as feedback
from apple import methods as methods
from apple import planners as planners
from apple import policies as policies
from apple import predictors as predictors
from apple import robots as robots
from apple import ros as ros
from apple import sim as sim
from apple import teach as teach
from apple import worlds as worlds
lazy from apple.configs import Config, load_config, presets
lazy from apple.envs import (
    Fleet,
    JackalEnv,
    JackalVectorEnv,
    Readings,
    SimulatedFleet,
    StateEncoder,
    Status,
    Step,
)
lazy from apple.evaluation import Results, evaluate, run_study, write_report
lazy from apple.feedback import (
    Clearance,
    Credit,
    Delay,
    FeedbackDiscretizer,
    Flaw,
    HumanRater,
    Lapses,
    Leniency,
    Mistakes,
    Mixture,
    Noise,
    OnlyComplains,
    Rater,
    RatingLog,
    SimulatedRater,
    Smoothness,
    Speed,
    export_ratings,
)
lazy from apple.methods import (
    AppldLearner,
    AppleLearner,
    AppliLearner,
    ApplrLearner,
    BestFixedLearner,
    Demonstration,
    Experiment,
    Horizon,
    Imitator,
    Learner,
    Moment,
    OfflineLearner,
    ParkedFleet,
    Run,
    SimulatedTeleoperator,
    load_demonstrations,
    train,
)
lazy from apple.parameters import ParameterLibrary, ParameterSpace
lazy from apple.planners import (
    BatchController,
    ControllerInputs,
    ParameterSpec,
    PlannerAdapter,
    SimulatedPlanner,
    check_controller,
)
lazy from apple.policies import (
    CautiousPolicy,
    FixedPolicy,
    GaussianSACPolicy,
    LearnedLibrary,
    LibraryPolicy,
    ParameterPolicy,
    RandomPolicy,
    TD3Policy,
    TrainedPolicy,
    load_policy,
)
lazy from apple.predictors import ContextClassifier, FeedbackModel
lazy from apple.robots import (
    RobotWarning,
    describe_robot,
    fit_rules,
    fit_space,
    read_robot,
    write_tuned,
)
lazy from apple.ros import RosFleet, RosOptions, RosPlanner, deploy, export_policy
lazy from apple.runtime.checks import InputError
lazy from apple.sim import (
    Imperfections,
    Lidar,
    MoveBase,
    Outcome,
    PlannerSettings,
    Robot,
    Rules,
    Simulator,
    Wheels,
)
lazy from apple.teach import Lesson, LiveRobot, PageServer, RealTimeRobot, Session, open_lesson
lazy from apple.worlds import (
    OccupancyMap,
    RobotSize,
    World,
    generate_worlds,
    load_worlds,
    read_world,
)

__all__ = [
    "AppldLearner",
    "AppleLearner",
    "AppliLearner",
    "ApplrLearner",
    "BatchController",
    "BestFixedLearner",
    "CautiousPolicy",
    "Clearance",
    "Config",
    "ContextClassifier",
    "ControllerInputs",
    "Credit",
    "Delay",
    "Demonstration",
    "Experiment",
    "FeedbackDiscretizer",
    "FeedbackModel",
    "FixedPolicy",
    "Flaw",
    "Fleet",
    "GaussianSACPolicy",
    "Horizon",
    "HumanRater",
    "Imitator",
    "Imperfections",
    "InputError",
    "JackalEnv",
    "JackalVectorEnv",
    "Lapses",
    "LearnedLibrary",
    "Learner",
    "Leniency",
    "Lesson",
    "LibraryPolicy",
    "Lidar",
    "LiveRobot",
    "Mistakes",
    "Mixture",
    "Moment",
    "MoveBase",
    "Noise",
    "OccupancyMap",
    "OfflineLearner",
    "OnlyComplains",
    "Outcome",
    "PageServer",
    "ParameterLibrary",
    "ParameterPolicy",
    "ParameterSpace",
    "ParameterSpec",
    "ParkedFleet",
    "PlannerAdapter",
    "PlannerSettings",
    "RandomPolicy",
    "Rater",
    "RatingLog",
    "Readings",
    "RealTimeRobot",
    "Results",
    "Robot",
    "RobotSize",
    "RobotWarning",
    "RosFleet",
    "RosOptions",
    "RosPlanner",
    "Rules",
    "Run",
    "Session",
    "SimulatedFleet",
    "SimulatedPlanner",
    "SimulatedRater",
    "SimulatedTeleoperator",
    "Simulator",
    "Smoothness",
    "Speed",
    "StateEncoder",
    "Status",
    "Step",
    "TD3Policy",
    "TrainedPolicy",
    "Wheels",
    "World",
    "check_controller",
    "deploy",
    "describe_robot",
    "evaluate",
    "export_policy",
    "export_ratings",
    "fit_rules",
    "fit_space",
    "generate_worlds",
    "load_config",
    "load_demonstrations",
    "load_policy",
    "load_worlds",
    "open_lesson",
    "presets",
    "read_robot",
    "read_world",
    "run_study",
    "train",
    "write_report",
    "write_tuned",
]
__version__ = "0.1.0"

gymnasium.register(
    "apple/Jackal-v0",
    entry_point="apple.envs.jackal:JackalEnv",
    vector_entry_point="apple.envs.vector:create_vector_env",
)
