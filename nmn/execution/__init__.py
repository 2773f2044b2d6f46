"""Modules, and the planner and executors that run layouts of them."""
