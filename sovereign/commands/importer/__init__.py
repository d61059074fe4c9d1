"""Turns the variables of OpenOva's tofu layer into a stack file."""
