"""Studying requests without running a model: prompt logs, traces and replays."""
