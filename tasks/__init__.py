"""What a robot is asked to do: the `Env`, its engines, terms, terrain, and a folder for each task."""
