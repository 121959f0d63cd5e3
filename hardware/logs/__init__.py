"""A real robot's log, from the files that labs have: CSV, .npz, PACE's .pt, ROS bags and MCAP."""

from .log import Channel, Log, LogOptions
from .reading import is_bag_folder, read_log

__all__ = ["Channel", "Log", "LogOptions", "is_bag_folder", "read_log"]
