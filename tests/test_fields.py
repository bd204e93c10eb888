import pytest

import apple
from apple import InputError
from apple.fields import check_factory, check_instance


class RaterWithoutLevels:
    def rate(self, step, rng):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("value", "missing_members"), [(len, "levels, rate"), (RaterWithoutLevels(), "levels")]
)
def test_check_instance_names_missing_protocol_members(value, missing_members):
    with pytest.raises(InputError, match=rf"lacks these members: {missing_members}\.$"):
        check_instance("rater", value, apple.Rater)


def test_check_instance_gives_python_and_gin_syntax_for_class():
    with pytest.raises(InputError, match=r" Robot\(\) in Python, @Robot\(\) in gin"):
        check_instance("robot", apple.Robot, apple.Robot)


def test_check_instance_omits_gin_syntax_for_other_values():
    with pytest.raises(InputError, match=r"^robot must be a Robot object, not 'jackal'\.$"):
        check_instance("robot", "jackal", apple.Robot)


def test_check_factory_gives_python_and_gin_syntax_for_instance():
    with pytest.raises(InputError, match="Name in Python, @Name in gin"):
        check_factory("robot", apple.Robot())


@pytest.mark.parametrize(
    ("create_object", "class_name"),
    [
        (lambda: apple.Robot(planner=apple.PlannerSettings), "PlannerSettings"),
        (lambda: apple.Mixture([apple.Speed], [1.0]), "Speed"),
    ],
)
def test_class_instead_of_instance_gets_python_and_gin_syntax(create_object, class_name):
    expected_message = rf"{class_name}\(\) in Python, @{class_name}\(\) in gin"
    with pytest.raises(apple.InputError, match=expected_message):
        create_object()
