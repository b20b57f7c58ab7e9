import re
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamica.cli import main
from streamica.daemon.config import Config, load_config
from streamica.errors import InputError
from streamica.settings import Options

ROOT = Path(__file__).parents[2]
SAMPLE = """
input = "eeg.edf"
speed = 2
state = "state"
[settings]
refit_s = 2.0
remove = ["eye", 3]
[streams."Zoë"]
solver = "labica"
remove = []
"""


@pytest.fixture
def write(tmp_path):
    def save(content):
        path = tmp_path / "daemon.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def test_a_stream_overlays_the_shared_settings(write):
    config = load_config(write(SAMPLE))
    own, other = config.settings_for("Zoë"), config.settings_for("other")
    assert (own.solver, own.refit_s, own.remove) == ("labica", 2, ())
    assert (other.solver, other.refit_s, other.remove) == ("jacobi", 2, ("eye", 3))


def test_a_producers_wishes_lie_between_the_two_in_any_process(write):
    config = Config.model_validate_json(load_config(write(SAMPLE)).model_dump_json())
    settings = config.settings_for("Zoë", {"solver": "jacobi", "refit_s": 5})
    assert (settings.solver, settings.refit_s) == ("labica", 5)


def test_flags_override_the_whole_file(write):
    config = load_config(write(SAMPLE), speed=0, solver="jacobi", refine=False, remove=(), state=None)
    assert config.speed == 0 and config.state.name == "state"
    assert config.settings.remove == ("eye", 3)
    assert config.settings_for("Zoë").solver == "jacobi" and not config.settings_for("Zoë").refine


def test_paths_in_a_file_are_taken_from_its_folder(write, tmp_path):
    config = load_config(write(SAMPLE), record=Path("here.sica"))
    assert (config.input, config.state) == (str(tmp_path / "eeg.edf"), tmp_path / "state")
    assert config.record == Path("here.sica")
    assert load_config(write('input = "lsl:Muse"')).input == "lsl:Muse"


def test_a_file_saved_on_windows_means_the_same(write):
    assert load_config(write(SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))) == load_config(write(SAMPLE))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("pubish = 'x'", "Did you mean 'publish'"),
        ("publish-samples = 'x'", "Did you mean 'publish_samples'"),
        ("window_s = 30", "Move it under [settings]"),
        ("[settings]\nstate = 'x'", "Move it above the first [table]"),
        ("[streams.a]\nrefit = 1", "under '[streams.a]'. Did you mean 'refit_s'"),
        ("[limits]\nblockbytes = 1", "Did you mean 'block_bytes'"),
        ("[streams]\nrefit_s = 1", "must be a table"),
        ("streams = 5", "streams = 5"),
        ("[limits]\nstreams = 0", "limits.streams = 0"),
        ("[settings]\nrefit_s = nan", "settings.refit_s = nan"),
        ("\nspeed = 1,5", "line 2"),
        ("speed =\xa01", r"'speed =\xa01'"),
        (SAMPLE.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * 5 * 2**20, "too large"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_fault_is_one_line_that_names_it(write, content, cause):
    with pytest.raises(InputError, match=r"^\S+daemon.toml: [^\n]+$") as error:
        load_config(write(content))
    assert cause in str(error.value)


def test_init_writes_the_defaults_and_replaces_nothing(tmp_path):
    path = tmp_path / "new.toml"
    assert CliRunner().invoke(main, ["init", str(path)]).exit_code == 0
    assert load_config(path) == Config()
    path.write_text("speed = 3")
    assert "File exists" in CliRunner().invoke(main, ["init", str(path)]).output
    assert path.read_text() == "speed = 3"


def test_the_template_shows_every_key_with_a_valid_value(write):
    uncommented = re.sub(r"^#(?=[\w\[])", "", CliRunner().invoke(main, ["init", "-"]).output, flags=re.M)
    config, shown = load_config(write(uncommented)), tomllib.loads(uncommented)
    assert set(shown) == set(Config.model_fields)
    for name, table in config:
        if isinstance(table, Options):
            assert set(shown[name]) == set(type(table).model_fields)
    assert config.limits == Config().limits


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_each_example_loads(path):
    assert load_config(path) != Config()
