"""Replays a trace on a described machine."""
