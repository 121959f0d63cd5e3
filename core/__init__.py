"""What every folder above the libraries shares: errors, safe files, typed settings, rotations."""
