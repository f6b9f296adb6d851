import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'^__version__ = "(.+)"', (HERE / "beam_pipeline/__init__.py").read_text("utf-8"), re.M)[0]

setup(
    name="shardwright",
    version=VERSION,
    description="Turn labelled images into sharded TFRecords with Apache Beam.",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.15",
    # Many projects have a transforms.py of their own, so ours installs inside beam_pipeline.
    packages=sorted({*find_packages(include=["beam_pipeline*", "shardwright"]), "beam_pipeline.transforms"}),
    package_dir={"beam_pipeline.transforms": "transforms"},
    package_data={"": ["py.typed"], "beam_pipeline.tools": ["*.css", "*.html"]},
    entry_points={"console_scripts": ["shardwright = beam_pipeline.cli:main"]},
    install_requires=[
        "apache-beam>=2.76,<2.79",
        "cloudpickle>=3.0,<4",
        # It has no wheel for Linux on ARM, where Pillow resizes.
        "cykooz.resizer>=4.0,<5; platform_machine != 'aarch64'",
        "google-cloud-storage>=3.4,<4",
        "google-crc32c>=1.7,<2",
        "ijson>=3.3,<4",
        "imagecodecs>=2025.8.2",
        "jinja2>=3.1,<4",
        "msgspec>=0.21,<1",
        "numpy>=2.0,<3",
        "openpyxl>=3.1,<4",
        "pillow>=12.1.1,<14",
        "protobuf>=5.29.6,<7",
        "pyarrow>=18,<26",
        "pycocotools>=2.0.10,<3",
        "pyyaml>=6.0,<7",
        "simplejpeg>=1.9,<2",
        "tifffile>=2025.8.28",
        "tomli-w>=1.0,<2",
        "tqdm>=4.66,<5",
        "zstandard>=0.23,<1",
    ],
    extras_require={
        "tensorflow": ["tensorflow>=2.20,<2.23"],
        "heic": ["pillow-heif>=1.1,<2"],
        "dataflow": ["apache-beam[gcp]"],
        "s3": ["boto3>=1.36,<2"],
        "arrayrecord": ["array-record>=0.8,<1"],
        "test": [
            "array-record",
            "build",
            "gcp-storage-emulator",
            "hypothesis",
            "importlib_resources",  # TFDS imports it without requiring it
            "pandas",
            "psutil",
            "pytest",
            "pytest-xdist",
            "tensorflow-datasets",
            "tfrecord",
            "uv",
        ],
        "test-dali": ["nvidia-dali-cuda120"],
        "test-datumaro": ["datumaro>=1.13.12,<2"],  # it has no telemetry, unlike older releases
        "test-garden": ["tf-models-official==2.20.0"],
        "test-torch": ["array-record", "datasets", "grain", "timm", "torch", "webdataset"],
        "lint": ["mypy", "ruff", "types-openpyxl", "types-protobuf", "types-PyYAML", "types-requests", "types-tqdm"],
    },
)
