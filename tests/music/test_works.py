import pytest

from corpus.music.works import infer_composer, infer_work, parse_asap_performer


@pytest.mark.parametrize(
    ("piece", "composer", "work"),
    [
        ("kv279_1", "Mozart", "Mozart K. 279"),
        ("Mozart/Piano_Sonatas/8-1", "Mozart", "Mozart K. 310"),
        ("Bach/Prelude/bwv_863", "Bach", "Bach BWV 863"),
        ("Beethoven/Piano_Sonatas/17-3", "Beethoven", "Beethoven/Piano_Sonatas/17"),
        ("Haydn/Keyboard_Sonatas/50-1_no_repeat", "Haydn", "Haydn/Keyboard_Sonatas/50"),
        ("Chopin/Sonata_2/1st_no_repeat", "Chopin", "Chopin/Sonata_2"),
        ("Chopin/Sonata_2/4", "Chopin", "Chopin/Sonata_2"),
        ("Schumann/Toccata_repeat", "Schumann", "Schumann/Toccata"),
        ("Chopin_op10_no3", "Chopin", "Chopin_op10_no3"),
        ("sonata_op2_mvt3", None, "sonata_op2"),
        ("Beethoven/Piano_Sonatas/24-1_no_2_repeat", "Beethoven", "Beethoven/Piano_Sonatas/24"),
        ("Beethoven/Piano_Sonatas/31-3_4", "Beethoven", "Beethoven/Piano_Sonatas/31"),
        ("Ravel/Miroirs/3_Une_Barque", "Ravel", "Ravel/Miroirs"),
        ("player/study_v11", None, "player/study"),
        ("sonata_op2_1_take3", None, "sonata_op2"),
        ("minuet", None, "minuet"),
    ],
)
def test_movements_and_versions_share_a_work(piece, composer, work):
    assert infer_work(piece, composer) == work


@pytest.mark.parametrize(
    ("piece", "stated", "composer"),
    [
        ("x", "W. A. Mozart", "Mozart"),
        ("Liszt/Etudes/3", "", "Liszt"),
        ("Schumann_romance", "Clara Schumann", "Clara Schumann"),
        ("x", "Jacques Offenbach", "Jacques Offenbach"),
        ("x", "", None),
    ],
)
def test_composers(piece, stated, composer):
    assert infer_composer(piece, stated) == composer


def test_asap_performers():
    assert [parse_asap_performer(s) for s in ("Shi05M", "Bult-ItoS04M", "03")] == [
        "Shi",
        "Bult-ItoS",
        None,
    ]
