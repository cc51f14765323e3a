"""Each page has one test, which fails unless it runs all of that page's `sh` blocks."""

from contextlib import ExitStack

import pytest
from pages import Page
from terminal import Terminal


def pytest_configure(config):
    config.addinivalue_line("markers", "page(name): the test runs every `sh` block of this page")


@pytest.fixture
def page(request):
    return Page(*request.node.get_closest_marker("page").args)


@pytest.fixture
def terminals(page, tmp_path):
    """Opens a terminal for each name that it is called with: another person's, or another host's."""
    with ExitStack() as opened:

        def open_terminal(name):
            terminal = Terminal(page, tmp_path / name)
            opened.callback(terminal.close)
            return terminal

        yield open_terminal


@pytest.fixture
def reader(terminals):
    return terminals("reader")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if item.get_closest_marker("page"):
        unrun = item.funcargs["page"].unrun
        assert not unrun, f"{item.name} does not run {', '.join(map(str, unrun))}"
    return result
