"""Reading valid, malformed and oversized files."""

import json
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apple
from apple import InputError, files
from apple.methods.training.checkpoint import Checkpoint


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text with a BOM and CRLF, under a non-ASCII file name."""

    def write(text, encoding="utf-8-sig"):
        path = tmp_path / "mes réglages (1).txt"
        path.write_text(text, encoding=encoding, newline="\r\n")
        return path

    return write


def test_read_yaml_accepts_bom_crlf_comments_and_merge_keys(write_file):
    text = "# été\n---\nbase: &base {a: 1e-3}  # small\nmine:\n  <<: *base\n  b: 1e5\n\n"
    assert files.read_yaml(write_file(text)) == {
        "base": {"a": 0.001},
        "mine": {"a": 0.001, "b": 1e5},
    }


def format_alias_chain(first_line, template, level_count):
    return "\n".join([first_line, *(template.format(i + 1, i) for i in range(level_count))])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a: 1\na: 2", "line 2 .*duplicate"),
        ("a:\n\tb: 1", "line 2"),
        ("a: 2024-13-01", "month"),
        ("a: !!bool maybe", "maybe"),
        ("a: 1\n---\na: 2", "another document"),
        ("a: !!python/object/apply:os.getpid []", "python/object"),
        ("a: &a [*a]", "limit"),
        ("[" * 5000, "limit"),
        (format_alias_chain("a0: &a0 x", "a{0}: &a{0} [*a{1}, *a{1}]", 30), "limit"),
        (format_alias_chain("a0: &a0 {x: 1}", "a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}", 19), "limit"),
        (format_alias_chain("a0: &a0 x", "a{0}: &a{0} [[[[[*a{1}]]]]]", 10), "limit"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 600}]", "limit"),
    ],
    ids=range(12),
)
def test_invalid_yaml_raises_input_error(write_file, text, expected_message):
    with pytest.raises(InputError, match=f"réglages.*{expected_message}"):
        files.read_yaml(write_file(text))


def test_read_robot_rejects_long_parameter_name(write_file):
    with pytest.raises(InputError, match=r"réglages.*name is over 500"):
        apple.read_robot(write_file(f"? {'a/' * 501}\n: {{x: 1, y: 2}}\n"))


def test_read_text_rejects_other_encodings_and_oversized_files(write_file):
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(InputError, match=r"réglages.*Save it as UTF-8"):
            files.read_text(write_file("# été\n", encoding))
    assert files.read_text(write_file("abc\n"), 4) == "abc\n"
    with pytest.raises(InputError, match=r"réglages.*over 3 characters"):
        files.read_text(write_file("abc\n"), 3)


@pytest.mark.parametrize(
    "text",
    [
        "name,x\né,1e-3\n",
        '# note, first\n\n"name", "x"\n# skipped,0\n é ,1e-3\n,\n',
        ";;\nname;x;\né;1e-3;",
        "name\tx\né\t1e-3\n",
    ],
)
def test_read_csv_accepts_spreadsheet_dialects(write_file, text):
    assert files.read_csv(write_file(text), ["x"]) == [{"name": "é", "x": "1e-3"}]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("name,x\n# note\na,0,5\n", "line 3: 3 cells"),
        ("name,x\na\n", "line 2: 1 cells"),
        ("x,x\n1,2\n", "same name"),
        ("My results\nname,x\n", "lacks the column x"),
        ('name,x\n"a,1\n', "end of data"),
    ],
)
def test_ambiguous_csv_raises_input_error(write_file, text, expected_message):
    with pytest.raises(InputError, match=f"réglages.*{expected_message}"):
        files.read_csv(write_file(text), ["x"])


@given(
    st.lists(
        st.sampled_from(["#1", "# a, b", 'a "b"', "é;è;à", "a\tb", "a\nb", "1,5"]),
        min_size=2,
        max_size=2,
    )
)
def test_csv_round_trip_preserves_special_characters(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    files.write_csv(path, "ab", [cells])
    assert files.read_csv(path) == [dict(zip("ab", cells, strict=True))]


def test_read_json_accepts_bom_and_rejects_invalid_content(write_file):
    assert files.read_json(write_file('{\n"format": 1.0, "x": 1e5\n}\n'), 1)["x"] == 100_000
    for text in ('{"format": 1} // note', "[" * 100_000, "[]", '{"format": NaN}', "{}"):
        with pytest.raises(InputError, match=r"réglages.*is damaged"):
            files.read_json(write_file(text), 1)


@pytest.mark.parametrize(
    ("sql_script", "expected_message"),
    [
        (
            "DROP TABLE presses; CREATE VIEW presses AS SELECT 1",
            "view, trigger or generated column",
        ),
        (
            "CREATE TRIGGER t AFTER INSERT ON presses BEGIN SELECT 1; END",
            "view, trigger or generated column",
        ),
        (
            "ALTER TABLE decisions ADD COLUMN big AS (zeroblob(9))",
            "view, trigger or generated column",
        ),
        ("UPDATE session SET settings = replace(settings, 'good', 'fine')", "Unknown silence"),
        (
            "UPDATE session SET settings = replace(settings, '0.5,', 'null,')",
            "period in settings must be",
        ),
    ],
)
def test_modified_rating_log_raises_input_error(tmp_path, sql_script, expected_message):
    directory = tmp_path / "séance 1?#%20"
    apple.RatingLog.create(directory, apple.ParameterSpace(), 0.5).close()
    apple.RatingLog(directory).close()
    sqlite3.connect(directory / "log.sqlite").executescript(sql_script).connection.close()
    with pytest.raises(InputError, match=f"séance.*{expected_message}"):
        apple.RatingLog(directory)


def test_checkpoint_with_newer_format_raises_input_error(tmp_path):
    learner = apple.AppleLearner(
        apple.JackalVectorEnv(fleet=apple.ParkedFleet(apple.ParameterSpace()))
    )
    checkpoint = Checkpoint(tmp_path / "été 1")
    checkpoint.save(learner, [{"signals": 0}])
    arrays, metadata = checkpoint.read()
    assert metadata["format"] == "1" and json.loads(metadata["notes"])["rows"] == checkpoint.load(
        learner
    )
    files.write_arrays(checkpoint.file, arrays | {"new": np.zeros(1)}, 2)
    with pytest.raises(InputError, match="later release"):
        checkpoint.load(learner)
