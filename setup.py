"""Put notebooks/ in the wheel, as kestrel/notebooks/. All other settings are in pyproject.toml."""

from setuptools import find_namespace_packages, setup

setup(
    packages=[*find_namespace_packages(include=["kestrel", "kestrel.*"]), "kestrel.notebooks"],
    package_dir={"kestrel.notebooks": "notebooks"},
)
