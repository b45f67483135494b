import functools
import sys

import pytest

from tests.languages import projects
from tests.languages.drivers import Driver

LANGUAGES = ("typescript", "go", "java")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    return functools.cache(lambda name: getattr(projects, name)(tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session", params=LANGUAGES)
def project(request, build):
    return build(request.param)


@pytest.fixture(scope="session")
def python_driver():
    with Driver([sys.executable, projects.ROOT / "clients/conformance/driver.py"]) as driver:
        yield driver


@pytest.fixture(scope="session", params=("python", *LANGUAGES))
def driver(request, build, python_driver):
    if request.param == "python":
        yield python_driver
    else:
        with Driver(build(request.param).driver) as driver:
            yield driver
