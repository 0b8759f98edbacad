"""Put notebooks/ in the wheel, as kestrel/notebooks/. All other settings are in pyproject.toml."""

from setuptools import find_namespace_packages, setup

inside = [*find_namespace_packages("kestrel"), "notebooks"]
setup(
    packages=["kestrel", *(f"kestrel.{name}" for name in inside)],
    package_dir={"kestrel.notebooks": "notebooks"},
)
