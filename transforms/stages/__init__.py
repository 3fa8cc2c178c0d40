"""The job's stages as plain code, which Beam and PyFlink both wire."""
