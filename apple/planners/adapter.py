"""The interface between a policy and a planner."""

import abc

from apple.fields import check_instance
from apple.parameters import ParameterSpace
from apple.runtime.checks import FloatArray


class PlannerAdapter(abc.ABC):
    """Sets parameters on the planners of ``count`` robots.

    For a custom planner, implement :meth:`write` and :meth:`read`.
    """

    def __init__(self, space: ParameterSpace, count: int = 1) -> None:
        self.space: ParameterSpace = check_instance("space", space, ParameterSpace)
        self.count = count

    @property
    def controller_name(self) -> str:
        """The controller whose parameters are set. Policies record it."""
        return type(self).__name__

    def set_parameters(self, values: FloatArray) -> FloatArray:
        """Validate, round and write values, shape ``(count, parameters)``; then read them back."""
        self.write(self.space.check(values, self.count))
        return self.read()

    @abc.abstractmethod
    def write(self, values: FloatArray) -> None:
        """Apply valid values, shape ``(count, parameters)``, in the order of ``space.names``."""

    @abc.abstractmethod
    def read(self) -> FloatArray:
        """Return the current values, shape ``(count, parameters)``."""
