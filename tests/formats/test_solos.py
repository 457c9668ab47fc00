from corpus.formats.solos import build_solo, read_index, read_notes


def test_notes_do_not_overlap_where_the_tuplets_are_too_many_for_one_grid():
    positions = [(d, t) for d in (7, 11, 13, 17, 19, 23, 29, 31, 37) for t in range(1, d + 1)]
    rows = [f"{n},0.1,60,{d},1,{t},{d}" for n, (d, t) in enumerate(positions)]
    table = "\n".join(["onset,duration,pitch,bar,beat,tatum,division", *rows])

    notes = build_solo(read_notes(table.encode())[0], [], {}).score.notes

    assert (notes.onset_tick + notes.duration_ticks)[:-1].tolist() == notes.onset_tick[1:].tolist()


def test_a_solos_title_has_composed_accents():
    assert read_index("melody_file,title\na,Rene\u0301\n".encode()) == {"a": {"title": "René"}}
