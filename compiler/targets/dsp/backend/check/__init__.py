"""Checkers that go over the finished code without trusting how it was made."""
