"""Five public-domain pieces, written from memory and simplified. They are not editions."""

from corpus.demo.notation import DemoPiece

MINUET = DemoPiece(
    file_stem="petzold_minuet",
    title="Minuet in G (simplified)",
    composer="Christian Petzold",
    metre=(3, 4),
    key=(1, "major"),
    tempo=("Allegretto", 126),
    phrase_bars=4,
    right_hand="""
        !mf D5:4 (G4:8 A4 B4 C5 | D5:4) G4' G4' | E5 (C5:8 D5 E5 F#5 | G5:4) G4' G4' |
        C5 (D5:8 C5 B4 A4 | B4:4) (C5:8 B4 A4 G4 | F#4:4) (G4:8 A4 B4 G4) | ^B4 A4:2. |
        !p D5:4 (G4:8 A4 B4 C5 | D5:4) G4' G4' | E5 (C5:8 D5 E5 F#5 | G5:4) G4' G4' |
        C5 (D5:8 C5 B4 A4 | B4:4) (C5:8 B4 A4 G4 | A4:4) (B4:8 A4 G4 F#4 | G4:2.) :|
        |: !f B5:4 (G5:8 A5 B5 G5) | A5:4 (D5:8 E5 F#5 D5) | G5:4 (E5:8 F#5 G5 D5) |
        C#5:4 (B4:8 C#5 A4:4) | (A4:8 B4 C#5 D5 E5 F#5 | G5:4) F#5 E5 | F#5 A4 C#5 | D5:2. |
        !p D5:4 (G4:8 F#4 G4:4) | E5 (G4:8 F#4 G4:4) | D5 C5 B4 | (A4:8 G4 F#4 G4 A4:4) |
        !mf (D4:8 E4 F#4 G4 A4 B4 | C5:4) B4 A4 | (B4:8 D5) G4:4 F#4 | B3+D4+G4:2. :|
    """,
    left_hand="""
        G3+B3+D4:2 A3:4 | B3:2. | C4 | B3 | A3 | G3 | D4:4 B3 G3 | D4 D3:8 C4 B3 A3 |
        B3:2 A3:4 | G3 B3 G3 | C4:2. | B3:4 C4:8 B3 A3 G3 |
        A3:2 F#3:4 | G3:2 B3:4 | C4 D4 D3 | G3:2 G2:4 |
        G3:2. | F#3 | E3:4 G3 E3 | A3:2 A2:4 | A3:2. | B3:4 D4 C#4 | D4 F#3 A3 | D4 D3 C4 |
        B3 D4 B3 | C4 E4 C4 | B3 A3 G3 | D4:2 r:4 | D3:2 F#3:4 | E3 G3 F#3 | G3 B2 D3 | G3 D3 G2 |
    """,
)

FUR_ELISE = DemoPiece(
    file_stem="beethoven_fur_elise",
    title="Für Elise, opening (simplified)",
    composer="Ludwig van Beethoven",
    metre=(3, 8),
    key=(0, "minor"),
    tempo=("Poco moto", 66),
    phrase_bars=4,
    right_hand="""
        !pp (E5:16 D#5 | E5 D#5 E5 B4 D5 C5 | A4:8) r:16 (C4 E4 A4 | B4:8) r:16 (E4 G#4 B4 |
        C5:8) r:16 (E4 E5 D#5 | E5 D#5 E5 B4 D5 C5 | A4:8) r:16 (C4 E4 A4 |
        B4:8) r:16 (E4 C5 B4) | [1 A4:4 :| [2 A4:8 r:16 !mf (B4 C5 D5 |
        E5:8.) (G4:16 F5 E5 | D5:8.) (F4:16 E5 D5 | C5:8.) (E4:16 D5 C5 | B4:8) r:16 !p E4 E5 r |
        r E5 E6 r r D#5 | E5 r r (D#5 E5 D#5 | !pp E5 D#5 E5 B4 D5 C5 | A4:8) r:16 (C4 E4 A4 |
        B4:8) r:16 (E4 G#4 B4 | C5:8) r:16 (E4 E5 D#5 | E5 D#5 E5 B4 D5 C5 |
        A4:8) r:16 (C4 E4 A4 | B4:8) r:16 (E4 C5 B4 | A4:4.) |
    """,
    left_hand="""
        r:8 | r:4. | A2:16 E3 A3 r:8. | E2:16 E3 G#3 r:8. | A2:16 E3 A3 r:8. |
        r:4. | A2:16 E3 A3 r:8. | E2:16 E3 G#3 r:8. | A2:16 E3 A3 r | A2 E3 A3 r:8. |
        C3:16 G3 C4 r:8. | G2:16 G3 B3 r:8. | A2:16 E3 A3 r:8. | E2:16 E3 E4 r r E4 |
        E5 r r D#5 E5 r | r D#5 E5 r:8. | r:4. | A2:16 E3 A3 r:8. | E2:16 E3 G#3 r:8. |
        A2:16 E3 A3 r:8. | r:4. | A2:16 E3 A3 r:8. | E2:16 E3 G#3 r:8. | A2:16 E3 A3:4 |
    """,
)

SONATA = DemoPiece(
    file_stem="mozart_k545",
    title="Sonata K. 545, exposition (simplified)",
    composer="Wolfgang Amadeus Mozart",
    metre=(4, 4),
    key=(0, "major"),
    tempo=("Allegro", 126),
    phrase_bars=4,
    right_hand="""
        !p (C5:2 E5:4 G5 | B4:4. C5:16 D5 C5:4) r | (A5:2 G5:4 C6 | G5 F5:8~ E5:16 F5 E5:4) r |
        !mf (A4:8 B4:16 C5 D5 E5 F5 G5 A5 G5 F5 E5 D5 C5 B4 A4) |
        (G4:8 A4:16 B4 C5 D5 E5 F5 G5 F5 E5 D5 C5 B4 A4 G4) |
        (F4:8 G4:16 A4 B4 C5 D5 E5 F5 E5 D5 C5 B4 A4 G4 F4) |
        (E4:8 F4:16 G4 A4 B4 C5 D5 E5 D5 C5 B4 A4 G4 F4 E4) |
        (D4:8 E4:16 F4 G4 A4 B4 C#5 D5 A4 B4 C#5 D5 E5 F5 G5 |
        A5 B5 C6 B5 A5 G5 F5 E5 F5 G5 A5 G5 F5 E5 D5 C5) |
        !f B4:8 G5 E5 C5 D5 G5 E5 C5 | D5:4' B4+D5+G5' G4' r | r:1 |
        !p (D6:8 B5 G5:4.) (A5:16 B5 A5:8 G5) | (G5:8.~ F#5:16) F#5:4 r:2 |
        (D6:8 B5 G5:4.) (A5:16 B5 A5:8 G5) | (G5:8.~ F#5:16) F#5:4 r:2 |
        !mf D6:4 r:16 (D6 B5 G5 E5:4) r:16 (E5 G5 E5 |
        C6:4) r:16 (C6 A5 F#5 D5:4) r:16 (D5 F#5 D5 |
        B5:4) r:16 (B5 G5 E5 C5:4) r:16 (C5 E5 C5 | A5:4) r:16 (A5 F#5 D5 B4:4) r:16 (G5 D5 B4) |
        !p A4:2 ^B4 C5:4 ^D#5 E5 | ^G#5 A5:4. (B5:32 A5 G#5 A5 C6:8) A5 C6 A5 |
        !f (B5 G5) D6:2 (C6:16 B5 A5 G5) | A5:1~ |
        G5:4 (G5:16 D5 G5 B5 D6 B5 G5 B5 C6 A5 F#5 A5 |
        G5:4) (G4:16 D4 G4 B4 D5 B4 G4 B4 C5 A4 F#4 A4 | G4:4) D5+B5' B4+G5' r :|
    """,
    left_hand="""
        C4:8 G4 E4 G4 C4 G4 E4 G4 | D4 G4 F4 G4 C4 G4 E4 G4 |
        C4 A4 F4 A4 C4 G4 E4 G4 | B3 G4 D4 G4 C4 G4 E4 G4 |
        F4:4 r r F3+C4 | E3+C4 r r E3+C4 | D3+C4 r r D3+B3 | C3+C4 r r C3+E3 |
        F3+A3:1 | F3:4. G3:8 A3:4. F#3:8 |
        G2:16 B2 D3 G3 G2 C3 E3 G3 G2 B2 D3 G3 G2 C3 E3 G3 | G2:4 G3 G2 r |
        C#4:16 D4 C#4 D4 C#4 D4 C#4 D4 C4 D4 C4 D4 C4 D4 C4 D4 |
        B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 |
        C4 D4 C4 D4 C4 D4 C4 D4 A3 D4 B3 D4 C4 D4 A3 D4 |
        B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 B3 D4 |
        C4 D4 C4 D4 C4 D4 C4 D4 A3 D4 B3 D4 C4 D4 A3 D4 |
        r B3 D4 G4 B4:4 r:16 C4 E4 G4 C5:4 | r:16 A3 C4 F#4 A4:4 r:16 B3 D4 F#4 B4:4 |
        r:16 G3 B3 E4 G4:4 r:16 A3 C4 E4 A4:4 | r:16 F#3 A3 D4 F#4:4 r:16 G3 B3 D4 G4:4 |
        C4+E4:8 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 |
        C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 C4+E4 |
        D4:16 B4 G4 B4 D4 B4 G4 B4 D4 B4 G4 B4 D4 B4 G4 B4 |
        D4 C5 F#4 C5 D4 C5 F#4 C5 D4 C5 F#4 C5 D4 C5 F#4 C5 |
        G4+B4:4 r r D4+A4+C5 | G4+B4 r r D3+A3+C4 | G3+B3 G2+G3 G2+G3 r |
    """,
)

VARIATION_THEME = DemoPiece(
    file_stem="mozart_k265",
    title="Ah vous dirai-je, Maman, theme (simplified)",
    composer="Wolfgang Amadeus Mozart",
    metre=(2, 4),
    key=(0, "major"),
    tempo=("Andante", 108),
    phrase_bars=8,
    right_hand="""
        !mf C5:4 C5 | G5 G5 | A5 A5 | G5 G5 | F5 F5 | E5 E5 | D5 (D5:8.~ E5:16 | C5:2) :|
        |: !p G5:4 G5 | F5 F5 | E5 E5 | D5 D5 | G5 G5 | F5 F5 | E5 (E5:8.~ F5:16 | E5:4 D5) |
        !mf C5 C5 | G5 G5 | A5 A5 | G5 G5 | F5 F5 | E5 E5 | D5 (D5:8.~ E5:16 | C5:2) :|
    """,
    left_hand="""
        C3:4 C4 | E4 C4 | F4 C4 | E4 C4 | D4 B3 | C4 A3 | F3 G3 | C3:2 |
        E4:4 G3 | D4 G3 | C4 G3 | B3 G3 | E4 G3 | D4 G3 | C4 C4:8. D4:16 | G3+C4:4 B3 |
        C3 C4 | E4 C4 | F4 C4 | E4 C4 | D4 B3 | C4 A3 | F3 G3 | C3:2 |
    """,
)

ODE_TO_JOY = DemoPiece(
    file_stem="beethoven_ode_to_joy",
    title="Ode to Joy (simplified)",
    composer="Ludwig van Beethoven",
    metre=(4, 4),
    key=(2, "major"),
    tempo=("Allegro assai", 132),
    phrase_bars=4,
    right_hand="""
        !p (F#4:4 F#4 G4 A4 | A4 G4 F#4 E4) | (D4 D4 E4 F#4 | F#4:4. E4:8 E4:2) |
        (F#4:4 F#4 G4 A4 | A4 G4 F#4 E4) | (D4 D4 E4 F#4 | E4:4. D4:8 D4:2) |
        |: !mf (E4:4 E4 F#4 D4) | (E4 F#4:8 G4 F#4:4 D4) | (E4 F#4:8 G4 F#4:4 E4 | D4 E4 A3:2) |
        !f (F#4:4 F#4 G4 A4 | A4 G4 F#4 E4) | (D4 D4 E4 F#4 | E4:4. D4:8 D4:2) :|
    """,
    left_hand="""
        D3+A3:1 | C#3+A3 | B2+F#3:2 A2+D3 | A2+A3:1 |
        D3+A3 | C#3+A3 | B2+F#3:2 D3+A3 | A2+G3 D3+F#3 |
        A2+A3 D3+A3 | A2+A3 D3+A3 | A2+A3 A#2+F#3 | B2+F#3:4 E3+G#3 A2:2 |
        D3+A3:1 | B2+G3:2 A2+A3 | B2+F#3 D3+A3 | A2+G3 D3+F#3 |
    """,
)

PIECES = (MINUET, FUR_ELISE, SONATA, VARIATION_THEME, ODE_TO_JOY)
