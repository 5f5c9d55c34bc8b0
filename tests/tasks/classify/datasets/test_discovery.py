import pytest

from stapes.errors import SettingError
from stapes.tasks.classify.datasets.discovery import find_labelled


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(source):
    problems = []
    labelled = find_labelled(source, problems.append)
    return {entry.path.name: entry for entry in labelled.entries}, labelled.groupings, problems


def test_a_folder_is_a_class_and_pieces_of_a_recording_are_known_by_name(tmp_path):
    touch(tmp_path, "bus/a_part1.wav", "bus/a_part2.wav", "bus/deep/b.FLAC", "tram/t_1.wav", "tram/t_2.wav")
    touch(tmp_path, "tram/7061-6-0-0.wav", "tram/7061-6-1-3.wav", "loose.wav", "bus/notes.txt")
    entries, groupings, problems = found(tmp_path)
    assert [entry.label for entry in entries.values()] == ["bus"] * 3 + ["tram"] * 4
    assert entries["a_part1.wav"].recording == entries["a_part2.wav"].recording
    assert entries["7061-6-0-0.wav"].recording == entries["7061-6-1-3.wav"].recording
    assert len({entry.recording for entry in entries.values()}) == 5
    assert groupings == {}
    assert len(problems) == 1 and "loose.wav" in problems[0]


def test_folders_of_splits_are_not_taken_for_classes(tmp_path):
    touch(tmp_path, "train/dog/a.wav", "test/dog/b.wav")
    with pytest.raises(SettingError, match="splits, not classes"):
        found(tmp_path)


def test_esc50_is_read_as_downloaded_whatever_its_audio_format(tmp_path):
    touch(
        tmp_path,
        "ESC-50-master/audio/1-11-A-0.wav",
        "ESC-50-master/audio/2-12-B-42.ogg",
        "ESC-50-master/meta/x",
    )
    (tmp_path / "ESC-50-master/meta/esc50.csv").write_text(
        "filename,fold,target,category,esc10,src_file,take\n"
        "1-11-A-0.wav,1,0,dog,True,11,A\n2-12-B-42.wav,2,42,siren,False,12,B\n"
    )
    entries, groupings, problems = found(tmp_path)
    assert [(e.label, e.recording, e.fold) for e in entries.values()] == [
        ("dog", "11", "1"),
        ("siren", "12", "2"),
    ]
    assert groupings == {
        "group": {"dog": "animals", "siren": "urban"},
        "pollution": {"dog": "unrelated", "siren": "related"},
    }
    assert not problems


def test_urbansound8k_is_read_as_downloaded(tmp_path):
    touch(tmp_path, "audio/fold5/100-3-0-0.wav", "audio/fold10/200-2-0-7.wav", "metadata/x")
    (tmp_path / "metadata/UrbanSound8K.csv").write_text(
        "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
        "100-3-0-0.wav,100,0,0.3,1,5,3,dog_bark\n200-2-0-7.wav,200,58.5,62.5,1,10,2,children_playing\n"
    )
    entries, _, problems = found(tmp_path)
    assert {(e.label, e.recording, e.fold) for e in entries.values()} == {
        ("dog_bark", "100", "5"),
        ("children_playing", "200", "10"),
    }
    assert not problems


def test_the_five_groups_are_the_tens_of_the_real_targets(recordings):
    entries, groupings, problems = found(recordings / "esc50")
    tens = {
        (int(entry.path.stem.split("-")[3]) // 10, groupings["group"][entry.label])
        for entry in entries.values()
    }
    assert (len(entries), len(tens), len(groupings["pollution"]), problems) == (1600, 5, 22, [])


@pytest.mark.parametrize(
    "text",
    [
        "file,label\nin/a.wav,café\nin/b.wav,bus\nin/c.wav,bus\n",
        "\ufeffFile;Class;;\r\nin\\a.wav; cafe\u0301 ;;\r\n;;;\r\nin\\b.wav;bus;;\r\nin\\c.wav;Bus;;\r\n",
        'Survey, spring\n\nlabel\tnotes\tpath\ncafé\t"two\nlines"\ta.wav\nbus\t\tB.WAV\nbus\u00a0\t\tc\n',
        "in/a.wav,café\nin/b.wav,bus\nin/c.wav,bus\nin/c.wav,bus",
        "in/a.wav,café,,\nin/b.wav,bus,,\nin/c.wav,bus,,\n",
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(tmp_path, text):
    touch(tmp_path, "in/a.wav", "in/b.wav", "in/c.wav")
    (tmp_path / "labels.csv").write_bytes(text.encode())
    entries, _, problems = found(tmp_path / "labels.csv")
    assert {name: entry.label for name, entry in entries.items()} == {
        "a.wav": "café",
        "b.wav": "bus",
        "c.wav": "bus",
    }
    assert not problems


def test_a_doubtful_row_is_named_and_left_out(tmp_path):
    touch(tmp_path, "a.wav", "b.wav", "c.wav", "d.wav", "x/e.wav", "y/e.wav")
    rows = [
        "a.wav,bus,road",
        "b.wav,tram,rail",
        "c.wav,",
        "gone.wav,bus",
        "d.wav,bus",
        "d.wav,tram",
        "e.wav,bus",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,group", *rows]))
    entries, groupings, problems = found(tmp_path / "labels.csv")
    assert list(entries) == ["a.wav", "b.wav"]
    assert groupings == {"group": {"bus": "road", "tram": "rail"}}
    causes = ["line 4: the label is missing", "line 5: no files", "line 8: 2 files", "more than one label"]
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"file,class,category\na.wav,x,y\n", "could each hold the label"),
        (b"file,label\na.wav,caf\xe9\n", "CSV UTF-8"),
        (b"file,label\na.wav,bus, diesel\n", "line 2: more cells"),
        (b"file,start,end,label\na.wav,1,2,bus\n", "has times"),
        (b"one,two\n1,2\n", "no header"),
        (b"file,label\na.wav,bus\n", "two or more classes"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_its_cause(tmp_path, data, cause):
    touch(tmp_path, "a.wav")
    (tmp_path / "labels.csv").write_bytes(data)
    with pytest.raises(SettingError, match=cause):
        found(tmp_path / "labels.csv")


def empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_numbered_pieces_join_within_a_site_and_across_classes(tmp_path):
    together = [
        ("dog/r1/chunk_001.wav", "dog/r1/chunk_002.wav"),
        ("dog/y (part 1).wav", "siren/y (part 2).wav"),
        ("dog/north/rec_part1of2.wav", "siren/north/rec_part2of2.wav"),
        ("dog/south/rec_part1.wav", "dog/south/rec_part2.wav"),
    ]
    empty_files(tmp_path, *(name for pair in together for name in pair))
    found = {entry.path: entry.recording for entry in find_labelled(tmp_path, pytest.fail).entries}
    assert all(found[tmp_path / one] == found[tmp_path / other] for one, other in together)
    assert len(set(found.values())) == len(together)


def test_folders_beside_a_sheet_of_labels_are_not_taken_for_classes(tmp_path):
    empty_files(tmp_path, "north/a.wav", "north/b.wav", "south/c.wav", "south/d.wav")
    rows = [
        "north/a.wav,car horn,North",
        "C:\\rec\\b.wav,car_horn,north",
        "south/c.wav,dog,",
        "south/d.wav,#N/A,",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,recording_id", *rows]))
    with pytest.raises(SettingError, match=r"labels\.csv lists labels"):
        find_labelled(tmp_path, pytest.fail)
    problems = []
    a, b, c = find_labelled(tmp_path / "labels.csv", problems.append).entries
    assert (a.label, a.recording) == (b.label, b.recording) != (c.label, c.recording)
    assert "line 5: the label is missing" in problems[0]
