import pytest

from tests.tasks.images.runs import KINDS, write_run


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("classifier"), *KINDS["classifier"])


@pytest.fixture(scope="session")
def generator(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("generator"), *KINDS["generator"])


@pytest.fixture
def command(capsys):
    """Returns the rows that a command prints, and its log."""

    def run(module, *flags, status=0, **named):
        found = module.COMMAND.main([*flags, *(f"--{key}={one}" for key, one in named.items())])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return [line.split("\t") for line in printed.out.splitlines()], printed.err

    return run
