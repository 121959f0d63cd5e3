"""Robots: from a name or a model file to all that training needs."""

from .robot import Robot, load_robot, save_robot, write_robot_yaml

__all__ = ["Robot", "load_robot", "save_robot", "write_robot_yaml"]
