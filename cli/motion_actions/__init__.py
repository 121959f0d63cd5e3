"""The actions of `gaitscope motion`. Each imports MuJoCo and torch only once its words have been checked."""
