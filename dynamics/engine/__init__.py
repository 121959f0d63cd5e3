"""MuJoCo's model of a legged robot on the ground, stepped one robot to a SIMD lane.

The robot is data for one C++ kernel. A block of 4, 8 or 16 robots goes through all its substeps at once. The
articulated-body recursion factors the mass matrix, and makes each constraint a row as long as its limb. Contacts have
pyramidal cones of condim 1, 3, 4 or 6, and mix solref, solimp, friction, margin and priority as MuJoCo does. Gears and
`connect` constraints are solved exactly, inside each sweep.

Beside the differences from MuJoCo that docs/internals.md lists:
- The points of a box, a cylinder or a mesh on a plane are MuJoCo's unless it sinks in by about half its size.
- A sphere's second contact on a height field is on a face that differs by 26 degrees or more. The search covers at most
  4 x 4 cells, so a sphere with a radius over 1.7 cells feels a wall late.
- Beyond a height field, the heights of its border go on.
- Of a joint within the margins of both its limits, only the nearer limit acts.
"""

from ._simulator import Simulator
from ._support import Unsupported

__all__ = ["Simulator", "Unsupported"]
