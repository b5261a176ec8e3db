"""Finds the operators of a graph that the library has routines for, and calls those."""
