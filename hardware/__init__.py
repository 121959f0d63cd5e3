"""A real robot's data: its logs, and what they show about the robot and about a policy's port."""
