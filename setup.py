import os
from pathlib import Path

from setuptools import find_packages, setup

TUNE = ["optuna>=4", "tomli-w"]
POSTGRESQL = ["psycopg[binary]>=3.2.1"]
REDIS = ["redis>=5"]

# Databricks has a PySpark that pip does not know of, and would put another beside it. See docs/deploy.md.
SPARK = [] if os.environ.get("NOVREC_WITHOUT_PYSPARK") else ["pyspark>=3.5,<5"]

setup(
    name="novrec",
    version="0.2.0",
    description="Top-N lists that are accurate and new to each user, as a Spark batch job",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["novrec", "novrec.*"]),
    package_data={"": ["py.typed", "*.html", "*.css", "*.jinja"]},
    # tests/cluster/run installs exactly these lower bounds, and runs the main job on them.
    install_requires=[
        "beautifulsoup4>=4.13.1",  # an older one takes UTF-32 for UTF-16
        "click>=8.1",
        "filelock>=3.14",
        "icu4py>=1.0",
        "jinja2>=3.1",
        "numba>=0.60,<0.69",  # the SIMD kernels use its internals, which any release may change
        "numpy>=1.26",
        "pandas>=2.2,<3",  # PySpark warns about 3
        "platformdirs>=3",
        "psutil>=5.9",
        "pyarrow>=18",  # Spark 4.3 refuses an older one
        "pydantic>=2.7",
        "pygal>=3.1",
        "rich>=13",
        "scipy>=1.12",
        "threadpoolctl>=3",
        *SPARK,
    ],
    extras_require={
        "tune": TUNE,
        "postgresql": POSTGRESQL,
        "redis": REDIS,
        "test": [
            *TUNE,
            *POSTGRESQL,
            *REDIS,
            "chispa",
            "deltalake",
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytrec-eval-terrier",
            "ruff",
        ],
        "benchmarks": [*TUNE, "cornac", "implicit"],
    },
    entry_points={"console_scripts": ["novrec = novrec.cli:main"]},
)
