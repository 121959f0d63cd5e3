"""The actions of `gaitscope robot`, a module each."""
