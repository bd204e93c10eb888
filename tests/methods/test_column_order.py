from apple.configs.loader import load_config
from apple.methods.training.preparation import prepare_run


def test_resume_preserves_parameter_order(tmp_path):
    config = load_config("paper_continuous", ["Experiment.robots = 1"])
    original, _ = prepare_run(config, tmp_path)
    resumed, _ = prepare_run(config, tmp_path, resume=True)
    assert original.learner.env.space.names[0] == "max_vel_x"
    assert resumed.learner.env.space.names == original.learner.env.space.names
