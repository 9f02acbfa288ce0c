from leakaudit.redaction.path_names import PathFormatter


def get_display_paths(*arguments):
    arguments = list(map(str, arguments))
    return list(map(PathFormatter(arguments).format_path, arguments))


def test_paths_are_relative_to_working_directory(project):
    assert get_display_paths(project({}) / "src/a.py", "./b.py", "../c.py") == [
        "src/a.py",
        "b.py",
        "../c.py",
    ]


def test_external_file_omits_parent_directories(project, tmp_path):
    project({})
    assert get_display_paths(tmp_path / "me/a.py") == [".../a.py"]
    assert PathFormatter(["a.py"]).format_path(str(tmp_path / "me/lib.py")) == ".../lib.py"


def test_external_files_with_same_name_are_disambiguated(project, tmp_path):
    project({})
    assert get_display_paths(tmp_path / "x/s/a.py", tmp_path / "y/s/a.py") == [
        ".../x/s/a.py",
        ".../y/s/a.py",
    ]


def test_external_directory_retains_relative_paths(project, tmp_path):
    project({"../study/src/a.py": ""})
    assert (
        PathFormatter([str(tmp_path / "study")]).format_path(str(tmp_path / "study/src/a.py"))
        == ".../src/a.py"
    )


def test_root_working_directory_does_not_expose_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.anchor)
    assert get_display_paths(tmp_path / "a.py") == [".../a.py"]
