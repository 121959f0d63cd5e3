"""Taking a policy away and showing it: export, viewers and video."""
