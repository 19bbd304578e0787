import json
import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "cases/documents"


def test_json_has_the_text_that_offsets_refer_to(cli):
    fields = json.loads(cli("text", CASES / "page_footer.pdf", "--json").out)
    assert fields["text"][fields["page_starts"][1] :] == "240, and each takes a coin."
    fields = json.loads(cli("text", CASES / "commented_out.md", "--json").out)
    assert fields["text"] == (CASES / "commented_out.md").read_text()
    assert fields["text"][slice(*fields["hidden"][0])] == "<!-- draft, wrong: The mill was built in 1700. -->"


def test_hidden_text_and_control_characters_do_not_reach_the_terminal(cli, tmp_path):
    (tmp_path / "a.md").write_bytes(b"a<!-- no -->\r\n\x1b[2Jb\n")
    assert cli("text", tmp_path / "a.md").out == "a\n\\x1b[2Jb\n"


@pytest.mark.parametrize(("name", "cause"), [("gone", "no such file"), ("", "is not a regular file")])
def test_a_path_that_is_no_file_is_an_error(cli, tmp_path, name, cause):
    assert tuple(cli("text", tmp_path / name)) == (2, "", f"error: {tmp_path / name}: {cause}.\n")


def test_standard_input_is_read_and_jax_is_not_loaded():
    command = [sys.executable, "-X", "importtime", "-m", "qajax", "text", "-"]
    done = subprocess.run(command, input=(CASES / "letter.rtf").read_bytes(), capture_output=True, check=True)
    assert done.stdout.endswith(b"640, payable in advance.\n")
    assert b" jax\n" not in done.stderr


def test_what_was_skipped_is_warned_of_once_and_listed(cli, tmp_path):
    (path := tmp_path / "a.md").write_text("Seen.\n\n<!-- Not seen.")
    cause = "The comment on line 3 is never closed, and hides what follows."
    done = cli("text", path, "--json")
    assert json.loads(done.out)["skipped"] == [{"source": str(path), "page": None, "cause": cause}]
    assert done.err.count(f"Skipped part of {path}: {cause}") == 1
